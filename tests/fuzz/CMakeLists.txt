# Replays each harness's seeds. `run` builds the fuzzers themselves, with Clang.

# Nothing links this: it is here for the warnings and the linter.
add_library(fuzz_entry OBJECT entry.cpp)
target_include_directories(fuzz_entry PRIVATE ${PROJECT_SOURCE_DIR})

add_library(fuzz_replay OBJECT replay_test.cpp)
target_link_libraries(fuzz_replay PRIVATE test_main)

function(add_replay name library)
  if(TARGET ${library})
    plugbench_add_test(fuzz_${name} parsers/${name}.cpp ${ARGN} LIBRARIES fuzz_replay ${library})
  endif()
endfunction()

find_package(ZLIB QUIET)
add_replay(bin picture)
add_replay(charades video_clips)
add_replay(dlbench tools_exchange)
add_replay(idx ZLIB::ZLIB ${PROJECT_SOURCE_DIR}/plugins/datasets/mnist/idx.cpp)
add_replay(mpeg4 video_clips)
add_replay(safetensors base_formats)
add_replay(tcnn tools_exchange)
set(tokens ${PROJECT_SOURCE_DIR}/plugins/datasets/tokens)
add_replay(tokens base_system ${tokens}/other_formats.cpp ${tokens}/token_file.cpp)
add_replay(ucf101 video_clips)

if(TARGET onnx)
  plugbench_add_test(fuzz_onnx parsers/onnx.cpp onnx_mutation.cpp onnx_replay_test.cpp
    $<TARGET_OBJECTS:onnx> LIBRARIES onnx_schema oracle base_system)
  cmake_path(REPLACE_FILENAME ONNX_SCHEMA backend/test/data/node OUTPUT_VARIABLE node_tests)
  target_compile_definitions(fuzz_onnx_test PRIVATE ONNX_NODE_TESTS="${node_tests}")
endif()
