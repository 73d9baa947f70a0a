plugbench_add_part(USES host/experiment host/plugin tools/compare tools/read_results)
