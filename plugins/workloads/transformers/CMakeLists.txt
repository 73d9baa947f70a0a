file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
plugbench_add_plugin(transformers ${sources})
# It only describes networks, so it is compiled as a part of core is: as one unit, at -O1.
target_link_libraries(transformers PRIVATE base_formats core_flags)
plugbench_use_precompiled_header(transformers core_precompiled)
plugbench_compile_together(transformers)
if(NOT PLUGBENCH_SANITIZE)
  target_compile_options(transformers PRIVATE -fmath-errno) # as the precompiled header has it
endif()
