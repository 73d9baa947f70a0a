# Each folder of base, host and tools is a part, and so is cli: one static library, named as in
# `host_worker`. A part links only parts of its own layer or below, and includes only what it links.

find_package(Boost 1.87 CONFIG REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(Threads REQUIRED)

add_library(core_headers INTERFACE)
target_include_directories(core_headers INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(core_headers
  INTERFACE plugbench::sdk Boost::headers nlohmann_json::nlohmann_json Threads::Threads)
# A plugin that takes one function from base must not come to need all of base's libraries.
target_link_options(core_headers INTERFACE LINKER:--as-needed)

# All parts are compiled alike, so that they can share one precompiled header.
add_library(core_flags INTERFACE)
target_compile_definitions(core_flags
  INTERFACE BOOST_DLL_USE_STD_FS PLUGBENCH_VERSION="${PROJECT_VERSION}")
# The time of a step is spent in plugins, and higher levels take twice as long to compile.
target_compile_options(core_flags INTERFACE $<$<NOT:$<CONFIG:Debug>>:-O1>)

plugbench_add_precompiled_header(core_precompiled
  boost/describe.hpp boost/mp11/algorithm.hpp boost/pfr.hpp nlohmann/json.hpp)
target_link_libraries(core_precompiled PRIVATE core_headers core_flags)
if(PLUGBENCH_HEADERS_HOLD_CODE)
  # The sanitized tests spend much of their time in strings and JSON, which are compiled here once.
  # Clang would refuse the header for no other difference than the level of optimisation.
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/empty.cpp
    PROPERTIES COMPILE_FLAGS "-O1 -Xclang -fno-validate-pch")
endif()

# plugbench_add_part([USES PART...] [LIBRARIES ...] [EXCEPT FILE...] [APART FILE...])
#
# Builds the .cpp files in and below this folder. They may include the headers of the parts in USES,
# as in `base/text`, and of the parts that those use.
#
# The files of each folder are compiled as one unit, so their private names must differ. A plugin
# links only the units that it calls, so those files that plugins call alone stay APART.
function(plugbench_add_part)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "USES;LIBRARIES;EXCEPT;APART")
  file(RELATIVE_PATH part ${PROJECT_SOURCE_DIR}/core ${CMAKE_CURRENT_SOURCE_DIR})
  string(REPLACE / _ target ${part})
  string(REPLACE / _ used_targets "${arg_USES}")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  list(REMOVE_ITEM sources ${arg_EXCEPT})
  add_library(${target} STATIC ${sources})
  target_link_libraries(${target}
    PUBLIC core_headers ${used_targets} PRIVATE core_flags ${arg_LIBRARIES})
  plugbench_use_precompiled_header(${target} core_precompiled)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  list(REMOVE_ITEM sources ${arg_APART})
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "${target}/${folder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  add_dependencies(${target} check_layers)
  set_property(GLOBAL APPEND PROPERTY PLUGBENCH_PARTS ${part})
  set_property(GLOBAL PROPERTY PLUGBENCH_USES_${part} ${arg_USES})
endfunction()

# Call it once all parts are added. The check runs before any of them is compiled.
function(plugbench_check_layers)
  get_property(parts GLOBAL PROPERTY PLUGBENCH_PARTS)
  set(rules "set(parts ${parts})\n")
  foreach(part IN LISTS parts)
    get_property(uses GLOBAL PROPERTY PLUGBENCH_USES_${part})
    string(APPEND rules "set(uses_${part} \"${uses}\")\n")
  endforeach()
  file(CONFIGURE OUTPUT uses.cmake CONTENT "${rules}" @ONLY)
  add_custom_target(check_layers VERBATIM
    COMMENT "Checking that includes follow the layers"
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
      -DUSES=${CMAKE_CURRENT_BINARY_DIR}/uses.cmake
      -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_layers.cmake)
endfunction()
