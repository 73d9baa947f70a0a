// Operands that the checks make up, and how they get to a device.
#pragma once

#include <plugbench/random.hpp>

#include "plugins/backends/oracle/values.hpp"

namespace oracle {

using Floats = std::vector<float>;

Floats uniform_values(int64_t count, double least, double most, const pb::Random& random);
void round_to(PbType type, Floats& values);

// Calls body(first, count) on pieces of a tensor that are whole periods, the last one aside.
template <class Body>
void for_each_piece(const Tensor& tensor, const Floats& period, const Body& body) {
  constexpr int64_t piece_elements = int64_t{1} << 18;
  const int64_t step =
      std::max<int64_t>(piece_elements / std::ssize(period), 1) * std::ssize(period);
  for (int64_t first = 0; first < tensor.span(); first += step) {
    body(first, std::min(step, tensor.span() - first));
  }
}

// Repeats `period` through the tensor, in the order of memory, gaps included.
void fill_with(const Floats& period, const Tensor& tensor, const engine::Frame& frame,
               engine::Device& device);

}  // namespace oracle
