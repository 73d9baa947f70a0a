if(NOT TARGET cpu)
  return()
endif()

plugbench_add_plugin(sleepy sleepy.cpp)
set_target_properties(sleepy PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/plugins)

plugbench_add_test(pipeline pipeline_test.cpp
  LIBRARIES test_program
  PLUGINS conv1d counter cpu fcn reference sgd sleepy synthetic)
