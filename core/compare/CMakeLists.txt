find_package(nlohmann_json CONFIG REQUIRED)

add_library(core_compare STATIC
  blame.cpp compare.cpp differences.cpp json_view.cpp junit_view.cpp prose_views.cpp runs.cpp
  siblings.cpp verdict.cpp wording.cpp work.cpp)
target_link_libraries(core_compare PUBLIC core_report PRIVATE nlohmann_json::nlohmann_json)
