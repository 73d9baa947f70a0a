// An operation's tensors, as the transforms take them.
#pragma once

#include "plugins/backends/cpu/kernels.hpp"
#include "plugins/backends/cpu/winograd/transforms.hpp"

namespace cpu::winograd {

// The shape of a convolution's own result, where `last` is the tensor at the end of its tail.
inline const pb::Shape& unpooled(const engine::FoldedPool& pool, const Tensor& last) {
  return pool ? pool.input : last.shape;
}

inline Pool pool_of(const Frame& frame, const engine::FoldedPool& pool, const Tensor& last) {
  return {pool.planes, volume_of(last.shape), frame.at<uint8_t>(pool.winners)};
}

inline Source source_of(const Frame& frame, const Tensor& values, const engine::Tail& tail = {}) {
  return {volume_of(unpooled(tail.pool, values)), frame.at<float>(values), tail.activation,
          frame.at<float>(tail.y), pool_of(frame, tail.pool, values)};
}

inline std::string suffix_of(engine::Activation activation, const engine::FoldedPool& pool) {
  return engine::suffix_of(activation) + (pool ? " + max pool" : "");
}

}  // namespace cpu::winograd
