plugbench_add_test(trend history_test.cpp trend_test.cpp LIBRARIES tools_trend test_program)
