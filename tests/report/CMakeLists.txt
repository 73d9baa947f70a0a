plugbench_add_test(report report_test.cpp LIBRARIES core_report)
