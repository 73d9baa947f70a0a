# plugbench_enable_cuda()
#
# Enables the CUDA language if there is an nvcc that can build a plugin, and says what it found. Call
# it from the project's top CMakeLists.txt. PLUGBENCH_CUDA is AUTO, ON (an error without) or OFF.
macro(plugbench_enable_cuda)
  _plugbench_prepare_cuda()
  if(_plugbench_cuda_is_ready)
    enable_language(CUDA)
  endif()
endmacro()

# Machine code for each generation that this nvcc knows, and PTX for later ones. With nothing newer
# than sm_80 in the source, one pass of the front end serves most of them.
function(_plugbench_gpu_targets nvcc result)
  execute_process(COMMAND ${nvcc} --list-gpu-code OUTPUT_VARIABLE known ERROR_QUIET)
  set(targets -gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_80,code=compute_80)
  foreach(generation 80 90 100 120)
    if(known MATCHES "sm_${generation}\n")
      list(APPEND targets -gencode=arch=compute_80,code=sm_${generation})
    endif()
  endforeach()
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

# enable_language cannot fail gently, so a project of its own goes first, with the same settings.
# The result is the log of a failure, or empty.
function(_plugbench_try_nvcc settings result)
  set(folder ${CMAKE_BINARY_DIR}/CMakeFiles/nvcc_trial)
  file(REMOVE_RECURSE ${folder})
  file(WRITE ${folder}/kernel.cu [[
#include <plugbench/launch.hpp>
struct Nothing {
  PB_HOST_DEVICE void operator()(int64_t) const {}
};
void launch(const pb::Context& context) { pb::for_each_index(context, 1, Nothing{}); }
]])
  get_target_property(headers plugbench::sdk INTERFACE_INCLUDE_DIRECTORIES)
  set(text "cmake_minimum_required(VERSION 3.22)\n")
  foreach(name IN LISTS settings ITEMS headers)
    string(APPEND text "set(${name} [==[${${name}}]==])\n")
  endforeach()
  file(WRITE ${folder}/CMakeLists.txt "${text}" [[
project(nvcc_trial LANGUAGES CUDA)
add_library(kernel MODULE kernel.cu)
target_include_directories(kernel PRIVATE ${headers})
]])
  set(log ${CMAKE_BINARY_DIR}/nvcc_trial.log)
  execute_process(
    COMMAND ${CMAKE_COMMAND} -S ${folder} -B ${folder}/build -G ${CMAKE_GENERATOR}
      -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}
    RESULT_VARIABLE status OUTPUT_FILE ${log} ERROR_FILE ${log})
  if(status EQUAL 0)
    execute_process(COMMAND ${CMAKE_COMMAND} --build ${folder}/build
      RESULT_VARIABLE status OUTPUT_FILE ${log} ERROR_FILE ${log})
  else()
    # CMake seldom passes on nvcc's own complaint.
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} -std=c++17 -I${headers} -c kernel.cu
      WORKING_DIRECTORY ${folder} OUTPUT_VARIABLE complaint ERROR_VARIABLE complaint)
    file(APPEND ${log} "${complaint}")
  endif()
  # The trial's library must not pass for the project's plugin.
  file(REMOVE_RECURSE ${folder})
  if(status EQUAL 0)
    file(REMOVE ${log})
    set(log "")
  endif()
  set(${result} "${log}" PARENT_SCOPE)
endfunction()

function(_plugbench_prepare_cuda)
  set(_plugbench_cuda_is_ready FALSE PARENT_SCOPE)
  if(NOT DEFINED PLUGBENCH_CUDA)
    set(PLUGBENCH_CUDA AUTO CACHE STRING "Build GPU kernels: AUTO, ON or OFF")
  endif()
  string(TOUPPER "${PLUGBENCH_CUDA}" mode)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(NOT mode MATCHES "^(AUTO|ON|OFF)$")
    message(FATAL_ERROR "PLUGBENCH_CUDA is '${PLUGBENCH_CUDA}'; it must be AUTO, ON or OFF")
  elseif(mode STREQUAL "OFF" OR "CUDA" IN_LIST languages)
    return()
  endif()

  if(NOT CMAKE_CUDA_COMPILER AND NOT "$ENV{CUDACXX}" STREQUAL "")
    set(CMAKE_CUDA_COMPILER $ENV{CUDACXX})
  elseif(NOT CMAKE_CUDA_COMPILER)
    find_program(PLUGBENCH_NVCC nvcc PATHS $ENV{CUDA_HOME} /usr/local/cuda PATH_SUFFIXES bin)
    set(CMAKE_CUDA_COMPILER ${PLUGBENCH_NVCC})
  endif()
  if(NOT CMAKE_CUDA_COMPILER AND mode STREQUAL "ON")
    message(FATAL_ERROR "PLUGBENCH_CUDA is ON, and there is no nvcc; put it on the PATH")
  elseif(NOT CMAKE_CUDA_COMPILER)
    message(STATUS "plugbench: no nvcc was found, so this build has no GPU kernels of its own")
    return()
  endif()

  if(NOT CMAKE_CUDA_HOST_COMPILER AND NOT DEFINED ENV{CUDAHOSTCXX})
    set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  endif()
  if(NOT CMAKE_CUDA_STANDARD)
    set(CMAKE_CUDA_STANDARD 17)
  endif()
  set(targets "")
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES OFF)
    _plugbench_gpu_targets(${CMAKE_CUDA_COMPILER} targets)
  endif()
  set(settings "")
  foreach(name COMPILER HOST_COMPILER STANDARD ARCHITECTURES FLAGS)
    if(NOT "${CMAKE_CUDA_${name}}" STREQUAL "")
      list(APPEND settings CMAKE_CUDA_${name})
    endif()
  endforeach()

  if(NOT _PLUGBENCH_WORKING_NVCC STREQUAL CMAKE_CUDA_COMPILER)
    message(STATUS "plugbench: trying ${CMAKE_CUDA_COMPILER}")
    _plugbench_try_nvcc("${settings}" log)
    set(fault "${CMAKE_CUDA_COMPILER} cannot build a plugin here; ${log} says why")
    if(log AND mode STREQUAL "ON")
      message(FATAL_ERROR "${fault}")
    elseif(log)
      message(NOTICE "plugbench: building without GPU kernels, because ${fault}")
      return()
    endif()
    set(_PLUGBENCH_WORKING_NVCC ${CMAKE_CUDA_COMPILER} CACHE INTERNAL "")
  endif()

  message(STATUS "plugbench: building GPU kernels with ${CMAKE_CUDA_COMPILER}")
  foreach(name IN LISTS settings)
    set(${name} "${${name}}" PARENT_SCOPE)
  endforeach()
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${targets}>")
  set(_plugbench_cuda_is_ready TRUE PARENT_SCOPE)
endfunction()
