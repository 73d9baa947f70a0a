find_package(Boost CONFIG REQUIRED)

add_library(core_stats STATIC histogram.cpp interval.cpp welch.cpp)
target_include_directories(core_stats PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(core_stats PRIVATE Boost::headers)
