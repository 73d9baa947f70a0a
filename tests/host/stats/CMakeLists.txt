plugbench_add_test(stats stats_test.cpp LIBRARIES base_system base_numeric base_stats)
