#pragma once

#include <cstdint>

namespace cpu {

// Runs chains of multiply-adds that never leave the registers, and returns its count of FLOPs.
double multiply_and_add(int64_t rounds);

}  // namespace cpu
