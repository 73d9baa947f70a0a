# Looks for nvcc, cuBLASLt and cuDNN. With all three it enables the CUDA language, which also gives
# the PORTABLE plugins their kernels, and sets PLUGBENCH_HAS_CUDA and the target CUDA::cudnn.
set(PLUGBENCH_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO, ON or OFF")
set(PLUGBENCH_HAS_CUDA OFF)

if(NOT PLUGBENCH_CUDA STREQUAL "OFF")
  find_package(CUDAToolkit 12.8 QUIET)
  if(CUDAToolkit_FOUND)
    set(hints ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${CUDAToolkit_TARGET_DIR} ${CUDAToolkit_LIBRARY_ROOT})
    find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${hints} PATH_SUFFIXES include)
    find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${hints} PATH_SUFFIXES lib64 lib)
  endif()
  if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cublasLt)
    set(missing "a CUDA toolkit of version 12.8 or later, with nvcc and cuBLASLt")
  elseif(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
    set(missing "cuDNN 9 (set CUDNN_ROOT if it is installed)")
  else()
    set(PLUGBENCH_HAS_CUDA ON)
  endif()
  if(NOT PLUGBENCH_HAS_CUDA AND PLUGBENCH_CUDA STREQUAL "ON")
    message(FATAL_ERROR "The CUDA back end needs ${missing}")
  elseif(NOT PLUGBENCH_HAS_CUDA)
    message(NOTICE "Building without CUDA: the back end needs ${missing}")
  endif()
endif()
if(NOT PLUGBENCH_HAS_CUDA)
  return()
endif()

add_library(CUDA::cudnn SHARED IMPORTED)
set_target_properties(CUDA::cudnn PROPERTIES
  IMPORTED_LOCATION ${CUDNN_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${CUDNN_INCLUDE_DIR})

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(NOT CMAKE_CUDA_HOST_COMPILER)
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
endif()
if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Machine code for each generation, and PTX for later ones. The kernels use nothing newer than
  # sm_90, so one pass of the front end serves three targets.
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  set(targets
    -gencode=arch=compute_75,code=sm_75
    -gencode=arch=compute_80,code=sm_80
    -gencode=arch=compute_90,code=sm_90
    -gencode=arch=compute_90,code=sm_100
    -gencode=arch=compute_90,code=sm_120
    -gencode=arch=compute_90,code=compute_90)
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
# The static runtime opens the driver on demand, so a plugin loads on a machine that has none.
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)

# A spill, or any other use of local memory, is a warning like any other.
set(flags ${targets} -Xptxas=-warn-spills,-warn-lmem-usage
  -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers)
if(PLUGBENCH_WERROR)
  list(APPEND flags -Werror=all-warnings -Xptxas=-Werror -Xcompiler=-Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
message(STATUS "CUDA ${CUDAToolkit_VERSION} with ${CUDNN_LIBRARY}")
