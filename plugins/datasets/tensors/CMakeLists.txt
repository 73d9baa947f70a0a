plugbench_add_plugin(tensors field_reader.cpp sample_file.cpp tensors.cpp)
target_link_libraries(tensors PRIVATE base_formats)
