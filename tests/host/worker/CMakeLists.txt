set(fakes fake_backends fake_dataset fake_layers fake_model fake_optimizer)
foreach(fake IN LISTS fakes)
  plugbench_add_plugin(worker_${fake} ${fake}.cpp)
  target_include_directories(worker_${fake} PRIVATE ${PROJECT_SOURCE_DIR})
  set_target_properties(worker_${fake} PROPERTIES OUTPUT_NAME ${fake})
endforeach()
list(TRANSFORM fakes PREPEND worker_)

plugbench_add_test(worker
  case_setup_test.cpp death_test.cpp device_counters_test.cpp job_test.cpp measurement_test.cpp
  splits_test.cpp step_replay_test.cpp tokens_test.cpp
  LIBRARIES host_worker base_formats
  PLUGINS ${fakes})
plugbench_add_python_tests(worker_program)
target_compile_definitions(worker_test PRIVATE FAKE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
