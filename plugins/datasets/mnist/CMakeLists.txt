find_package(ZLIB QUIET)
if(NOT ZLIB_FOUND)
  message(WARNING "Leaving out the mnist dataset, which needs zlib")
  return()
endif()

plugbench_add_plugin(mnist idx.cpp locate.cpp mnist.cpp)
target_link_libraries(mnist PRIVATE ZLIB::ZLIB)
