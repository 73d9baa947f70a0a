plugbench_add_plugin(rounding rounding.cpp)
target_link_libraries(rounding PRIVATE backend_entry oracle)
# The oracle of the op tables, which runs each case 13 times for TF32.
target_compile_options(rounding PRIVATE -O2)

file(GLOB rows CONFIGURE_DEPENDS op_table/*.cpp)
add_library(test_backends STATIC
  agreement.cpp graph_calls.cpp op_table.cpp random_graph.cpp session.cpp tiny_decoder.cpp
  ${rows})
plugbench_compile_together(test_backends)
target_link_libraries(test_backends PUBLIC test_main ${CMAKE_DL_LIBS})
add_dependencies(test_backends reference rounding sgd adam)

plugbench_add_test(engine
  engine_test.cpp gradient_test.cpp memory_plan_test.cpp optimizer_test.cpp
  pytorch_test.cpp reference_test.cpp tf32_tolerance_test.cpp tuner_test.cpp
  LIBRARIES test_backends host_device)

if(TARGET cpu)
  plugbench_add_plugin(own_bf16 own_bf16.cpp)
  target_link_libraries(own_bf16 PRIVATE backend_entry cpu_device oracle)
  plugbench_add_plugin(planted planted.cpp)
  target_link_libraries(planted PRIVATE backend_entry cpu_device oracle)
  set_target_properties(planted PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/planted)
  # It lists all ops, though it calls none by name.
  plugbench_add_test(cpu
    cpu_test.cpp custom_layer_test.cpp generation_test.cpp
    head_blocks_test.cpp random_graph_test.cpp verification_test.cpp
    LIBRARIES test_backends $<LINK_LIBRARY:WHOLE_ARCHIVE,engine> PLUGINS cpu own_bf16 planted)
  plugbench_add_test(passes preparation_test.cpp spelled_attention_test.cpp spelled_layers_test.cpp
    LIBRARIES test_backends PLUGINS cpu)
  plugbench_add_test(wrong_status wrong_status_test.cpp
    LIBRARIES test_program PLUGINS cpu example_mobilenet_v2 planted sgd synthetic)
  plugbench_add_test(cpu_kernels
    attention_kernels_test.cpp attention_test.cpp conv_inference_test.cpp
    own_kernels_test.cpp packed_weights_test.cpp
    real_layers_test.cpp stored_weights_test.cpp winograd_test.cpp
    LIBRARIES test_backends cpu_device cpu_vectors PLUGINS cpu own_bf16 planted)
endif()
