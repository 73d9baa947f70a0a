find_package(ZLIB QUIET)
if(NOT ZLIB_FOUND)
  message(STATUS "zlib was not found: building without the mnist dataset")
  return()
endif()

plugbench_add_plugin(mnist idx.cpp locate.cpp mnist.cpp)
target_link_libraries(mnist PRIVATE ZLIB::ZLIB)
