plugbench_add_test(machine machine_test.cpp LIBRARIES core_machine)
