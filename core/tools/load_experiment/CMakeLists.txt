plugbench_add_part(USES host/experiment host/supervisor)
