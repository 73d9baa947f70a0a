// How a test makes the double of cuBLASLt misbehave, in whichever module it is linked.
#pragma once

#include <cstdlib>
#include <string_view>

namespace doubles {

// Holds one of these:
//   transposed       B is read as if its transpose flag were the other way
//   no_epilogues     the heuristic offers nothing for any epilogue
//   no_wide_results  nor for an fp32 result of 16-bit inputs
constexpr const char* gemm_fault_variable = "PLUGBENCH_GEMM_FAULT";

inline bool has_gemm_fault(std::string_view fault) {
  const char* planted = std::getenv(gemm_fault_variable);
  return planted != nullptr && planted == fault;
}

}  // namespace doubles
