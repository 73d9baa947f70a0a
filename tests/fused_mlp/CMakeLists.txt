if(NOT TARGET fused_mlp OR NOT TARGET cpu)
  return()
endif()

find_package(hwy CONFIG REQUIRED)
plugbench_add_test(fused_mlp cpu_test.cpp definition_test.cpp
  LIBRARIES test_backends hwy::hwy PLUGINS cpu fused_mlp)

if(TARGET image)
  find_package(PNG REQUIRED)
  plugbench_add_test(fit program_test.cpp
    LIBRARIES test_program PNG::PNG PLUGINS cpu fused_mlp image adam)
endif()
