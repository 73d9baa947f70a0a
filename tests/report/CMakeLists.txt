plugbench_add_test(report diagnosis_test.cpp figures_test.cpp report_test.cpp LIBRARIES core_report)
