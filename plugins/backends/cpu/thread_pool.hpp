// OpenMP's threads, which oneDNN also uses, as a context's pool.
#pragma once

#include <plugbench/context.hpp>

namespace cpu {

// Starts the threads and makes each flush denormals, on which arithmetic is very slow.
PbContext start_pool(int32_t threads);

}  // namespace cpu
