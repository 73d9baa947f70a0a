// Copies a tensor into one of another size: pads it with zeros, crops it, or widens it to fp32.
#pragma once

#include <plugbench/abi/context.h>

#include "plugins/backends/graph/tensor.hpp"

namespace gpu {

class Repack {
 public:
  // The two have one layout and rank, and `to` has the type of `from` or fp32. Along each of the
  // last axes, what was at i goes to i + shift. Throws pb::Unsupported from 2^31 elements.
  Repack(const engine::Tensor& from, const engine::Tensor& to, const pb::Shape& shift = {});

  // With `add`, the values are added to those that are there.
  void queue(const PbContext& context, const void* from, void* to, bool add = false) const;

  static constexpr int rank = 5;
  // In the order of memory, the innermost last.
  struct Axes {
    int32_t from[rank];
    int32_t to[rank];
    int32_t shift[rank];
  };

 private:
  PbType from_type_;
  PbType to_type_;
  int64_t count_;
  Axes axes_{};
};

}  // namespace gpu
