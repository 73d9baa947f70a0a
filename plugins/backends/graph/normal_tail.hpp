// The normal distribution, of which GELU is made, for kernels that cannot afford erfc.
#pragma once

#include <array>

namespace engine {

// Its share above |x| is 2 to the power of this polynomial of |x|, which falls for ever. The
// highest power comes first. The fit is minimax, and x times the share is within 2e-7 of GELU.
constexpr std::array log_of_normal_tail{-1.28718334e-06F, 2.17452466e-05F, -0.000107396524F,
                                        -0.000313083918F, 0.00727161002F,  -0.0526221331F,
                                        -0.459173822F,    -1.15110821F,    -1.0F};

}  // namespace engine
