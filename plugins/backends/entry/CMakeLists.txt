add_library(backend_entry STATIC backend.cpp)
target_link_libraries(backend_entry PUBLIC engine PRIVATE oracle)
