// Writing into a tensor at a place that only the device knows, as a key-value cache needs.
#pragma once

#include "plugins/backends/graph/graph.hpp"

namespace engine {

// The op "write_slice": y[a, b, first + i, c] = x[a, b, i, c]. The rest of y stays as it is, since
// y is the memory of the first input. Both have four axes and one type, of 2 to 8 bytes. y is
// planar, and x a view with any offset and strides. `first` is one int64 in the device's memory, or
// absent for 0. A slice that does not fit is an error on the host, and writes nothing on a GPU.
struct WriteSlice {
  Tensor x, first, y;

  static WriteSlice of(const Call& call);
};

// `state` is a "loop_state" node, or an earlier write to one, whose value is then gone.
Value write_slice(Builder& builder, Value state, Value x, Value first = {});

// Returns `first`. Throws unless `count` rows from there on are among `length`.
int64_t checked_slice(int64_t first, int64_t count, int64_t length);

}  // namespace engine
