// Forms of `parallel_for` that the ABI allows, and that a plugin must therefore bear.
#pragma once

#include <plugbench/abi/context.h>

namespace plugbench::check {

// Odd, so that work seldom divides evenly.
inline constexpr int32_t pool_threads = 3;

enum class Dealing {
  forwards,   // one task at a time, under each thread's number in turn
  backwards,  // the same from the last task to the first
  threads,    // to real threads
};

// The same context with another pool, of `pool_threads`.
PbContext with_pool(PbContext context, Dealing dealing);

}  // namespace plugbench::check
