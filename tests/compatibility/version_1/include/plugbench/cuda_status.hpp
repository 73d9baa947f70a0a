// Turns a status of the CUDA runtime into an exception. Any C++ compiler can take this file.
#pragma once

#include <cuda_runtime_api.h>

#include <plugbench/error.hpp>
#include <string>

namespace pb::cuda {

inline void check(cudaError_t status, const char* what) {
  if (status != cudaSuccess) {
    throw Error(std::string(what) + ": " + cudaGetErrorString(status),
                status == cudaErrorMemoryAllocation ? PB_OUT_OF_MEMORY : PB_FAILED);
  }
}

}  // namespace pb::cuda
