plugbench_add_part(USES host/supervisor tools/read_results)
