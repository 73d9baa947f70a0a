add_library(core_fetch STATIC draft_file.cpp fetch.cpp)
target_link_libraries(core_fetch PUBLIC core_registry)

find_package(CURL 7.85 QUIET)
if(NOT CURL_FOUND)
  message(WARNING "Leaving out the downloader of `plugbench fetch`, which needs libcurl 7.85")
  return()
endif()

add_executable(plugbench-download downloader.cpp)
set_target_properties(plugbench-download PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
target_link_libraries(plugbench-download PRIVATE core_process CURL::libcurl)
target_compile_definitions(plugbench-download PRIVATE PLUGBENCH_VERSION="${PROJECT_VERSION}")
add_dependencies(core_fetch plugbench-download)
