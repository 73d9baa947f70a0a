plugbench_add_part(USES host/components tools/load_experiment tools/views)
