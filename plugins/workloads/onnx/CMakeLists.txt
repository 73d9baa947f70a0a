find_package(Protobuf CONFIG QUIET)
find_package(Python3 QUIET COMPONENTS Interpreter)
find_file(ONNX_SCHEMA onnx/onnx.proto HINTS ${Python3_SITEARCH} DOC "ONNX's own onnx.proto")
if(NOT Protobuf_FOUND OR NOT ONNX_SCHEMA)
  message(WARNING "Leaving out the onnx model, which needs protobuf and ONNX's onnx.proto")
  return()
endif()

cmake_path(GET ONNX_SCHEMA PARENT_PATH schema_folder)
set(generated ${PROJECT_BINARY_DIR}/generated/onnx)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/onnx.pb.cc ${generated}/onnx.pb.h VERBATIM
  COMMAND protobuf::protoc --cpp_out=lite:${generated} -I ${schema_folder} onnx.proto
  DEPENDS ${ONNX_SCHEMA})
add_library(onnx_schema STATIC ${generated}/onnx.pb.cc)
set_target_properties(onnx_schema PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(onnx_schema SYSTEM PUBLIC ${generated})
target_link_libraries(onnx_schema PUBLIC protobuf::libprotobuf-lite PRIVATE core_flags)
target_compile_options(onnx_schema PRIVATE -w)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
plugbench_add_plugin(onnx ${sources})
# It only describes networks, so it is compiled as a part of core is, at -O1.
target_link_libraries(onnx PRIVATE onnx_schema base_system core_flags)
plugbench_use_precompiled_header(onnx core_precompiled)
if(NOT PLUGBENCH_SANITIZE)
  target_compile_options(onnx PRIVATE -fmath-errno) # as the precompiled header has it
endif()
# In two units, since the operators need none of protobuf's headers.
set_target_properties(onnx PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP importer)
list(FILTER sources INCLUDE REGEX ^operators/)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP operators)
