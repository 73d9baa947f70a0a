plugbench_add_part(USES tools/compare)
