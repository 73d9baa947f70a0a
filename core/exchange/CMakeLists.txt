# Other tools' file formats. Only this part of core knows any workload by name.
find_package(nlohmann_json CONFIG REQUIRED)

add_library(core_exchange STATIC
  dlbench_config.cpp dlbench_log.cpp json_section.cpp npy.cpp tcnn_config.cpp tcnn_results.cpp)
target_link_libraries(core_exchange PUBLIC core_report PRIVATE nlohmann_json::nlohmann_json)

# This code runs once, on a small file, and compiles faster at this level.
target_compile_options(core_exchange PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
