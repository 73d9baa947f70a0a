plugbench_add_part(USES host/results)
