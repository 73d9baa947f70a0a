# This one needs nothing but the C++ library, so that first-run can carry it.
plugbench_add_test(gpu device_test.cpp LIBRARIES test_backends PLUGINS cuda_backend)

if(TARGET cpu)
  plugbench_add_test(no_gpu no_driver_test.cpp
    LIBRARIES test_program PLUGINS cuda_backend cpu fcn sgd synthetic)
endif()
