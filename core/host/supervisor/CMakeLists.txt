plugbench_add_part(USES host/worker_control)
