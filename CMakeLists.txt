cmake_minimum_required(VERSION 3.25)

# Another project that fetches this one gets the SDK, and needs none of the program's dependencies.
if(NOT CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  add_subdirectory(sdk)
  return()
endif()

include(sdk/cmake/version.cmake)
project(plugbench VERSION ${PLUGBENCH_VERSION} LANGUAGES C CXX)

option(PLUGBENCH_TESTS "Build the tests" ON)
option(PLUGBENCH_WERROR "Treat warnings as errors" OFF)
option(PLUGBENCH_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE AND PLUGBENCH_SANITIZE)
  set(CMAKE_BUILD_TYPE Debug CACHE STRING "" FORCE)
elseif(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
# Otherwise -pthread appears only when CMake runs a second time, and half the tree is rebuilt.
set(THREADS_PREFER_PTHREAD_FLAG ON)
# The program finds its plugins from its own place, in the build tree as in an install.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(PLUGBENCH_PLUGIN_DIR ${PROJECT_BINARY_DIR}/lib/plugbench)
# Whatever the umask: the program refuses a plugin folder that anyone can write to.
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(warnings -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
if(PLUGBENCH_WERROR)
  # A precompiled header that does not suit a file only costs time.
  list(APPEND warnings -Werror -Wno-error=invalid-pch)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${warnings}>")
# conda's GCC would write DT_RPATH, which outranks LD_LIBRARY_PATH.
add_link_options(LINKER:--enable-new-dtags)

if(PLUGBENCH_SANITIZE)
  include(.dev/sanitizers.cmake)
endif()

# Adds each folder here that has a CMakeLists.txt, so that a new one edits no other file.
function(plugbench_add_folders)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

include(.dev/precompiled.cmake)

# Compiles a target's sources as one unit, which parses each header and instantiates each
# template once. Their private names must then differ. A source with flags of its own stays apart.
function(plugbench_compile_together target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  get_target_property(kernels ${target} SOURCES)
  list(FILTER kernels INCLUDE REGEX "\\.cu$")
  set_source_files_properties(${kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# For the few sources whose loops would take a sanitized test far longer than they take to optimise.
function(plugbench_optimize_under_sanitizers)
  if(PLUGBENCH_SANITIZE)
    set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
  endif()
endfunction()

include(plugins/backends/cuda/toolkit.cmake)

add_subdirectory(sdk)
add_subdirectory(core)
add_subdirectory(plugins)
include(.dev/install.cmake)
if(PLUGBENCH_TESTS)
  find_package(doctest QUIET)
  if(doctest_FOUND)
    enable_testing()
    add_subdirectory(tests)
  else()
    message(WARNING "Leaving out the tests, which need doctest")
  endif()
endif()
