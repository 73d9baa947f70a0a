plugbench_add_plugin(tokens other_formats.cpp token_file.cpp tokens.cpp)
target_link_libraries(tokens PRIVATE base_system)
