file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources plugin.cpp)
add_library(oracle STATIC ${sources})
plugbench_compile_together(oracle)
target_link_libraries(oracle PUBLIC host_device)
# It runs once for each case, so it is built for a quick build.
target_compile_options(oracle PRIVATE -O1)

plugbench_add_plugin(reference plugin.cpp)
target_link_libraries(reference PRIVATE backend_entry oracle)
