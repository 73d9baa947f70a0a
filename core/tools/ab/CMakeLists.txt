plugbench_add_part(USES tools/compare tools/load_experiment tools/run tools/views)
