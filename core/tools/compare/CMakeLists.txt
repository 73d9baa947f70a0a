plugbench_add_part(USES tools/read_results tools/views)
