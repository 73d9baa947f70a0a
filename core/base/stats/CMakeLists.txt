plugbench_add_part()
