plugbench_add_test(stats stats_test.cpp welch_test.cpp LIBRARIES core_stats)
