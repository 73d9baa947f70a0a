plugbench_add_test(datasets open_dataset.cpp synthetic_test.cpp tensors_test.cpp
  LIBRARIES ${CMAKE_DL_LIBS} PLUGINS synthetic tensors)

if(TARGET mnist)
  find_package(ZLIB REQUIRED)
  target_sources(datasets_test PRIVATE mnist_test.cpp)
  target_link_libraries(datasets_test PRIVATE ZLIB::ZLIB)
  add_dependencies(datasets_test mnist)
endif()
