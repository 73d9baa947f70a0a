# The engine is the part of a back end that is the same on every device. Each of its folders is
# compiled as one unit. That also keeps every op in the link, though nothing calls some by name.
add_library(engine STATIC)
foreach(folder IN ITEMS graph ops device passes runtime)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  target_sources(engine PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${folder})
endforeach()
set_target_properties(engine PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_precompile_headers(engine PRIVATE ${PLUGBENCH_STANDARD_HEADERS})
target_link_libraries(engine PUBLIC plugbench::sdk)
target_include_directories(engine PUBLIC ${PROJECT_SOURCE_DIR})
# Most of it runs once for each model, and is built for a quick build. These fill whole weights.
target_compile_options(engine PRIVATE -O1)
set_source_files_properties(graph/stored_matrix.cpp runtime/initializer.cpp runtime/quantizer.cpp
  runtime/transfer.cpp PROPERTIES
  COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3> SKIP_PRECOMPILE_HEADERS ON)
# Its loops then vectorise, and give the same codes on every instruction set. Under the sanitizers
# some cannot, which Clang would warn of.
set_property(SOURCE runtime/quantizer.cpp APPEND PROPERTY
  COMPILE_OPTIONS -fopenmp-simd -fno-trapping-math -ffp-contract=off
  $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)

plugbench_add_folders()
