plugbench_add_part(USES base/formats base/numeric host/experiment_schema base/stats)
