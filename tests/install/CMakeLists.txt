plugbench_add_python_tests(install)

# Never built: this gives the linter a compile command for each template.
file(GLOB templates CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/sdk/templates/*/plugin.cpp)
add_library(templates OBJECT EXCLUDE_FROM_ALL ${templates})
target_link_libraries(templates PRIVATE plugbench::sdk)
