plugbench_add_part(USES tools/load_experiment tools/short_run tools/views)
