plugbench_add_part(USES host/experiment host/plugin tools/read_results)
