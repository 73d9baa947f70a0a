plugbench_add_test(supervisor supervisor_test.cpp LIBRARIES host_supervisor
  PLUGINS adam reference synthetic transformers)
plugbench_add_python_tests(supervisor)
