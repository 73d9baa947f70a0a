plugbench_add_part(USES host/experiment host/plugin EXCEPT downloader.cpp)

find_package(CURL 7.85 QUIET)
if(NOT CURL_FOUND)
  message(WARNING "Leaving out the downloader of `plugbench fetch`, which needs libcurl 7.85")
  return()
endif()

add_executable(plugbench-download downloader.cpp)
set_target_properties(plugbench-download PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
target_link_libraries(plugbench-download PRIVATE base_formats core_flags CURL::libcurl)
add_dependencies(tools_fetch plugbench-download)
