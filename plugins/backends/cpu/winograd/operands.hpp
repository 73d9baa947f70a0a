// An operation's tensors, as the transforms take them.
#pragma once

#include "plugins/backends/cpu/kernels.hpp"
#include "plugins/backends/cpu/winograd/transforms.hpp"

namespace cpu::winograd {

// The shape of a convolution's own result, where `last` is the tensor at the end of its epilogue.
inline const pb::Shape& unpooled(const engine::FoldedPool& pool, const Tensor& last) {
  return pool ? pool.input : last.shape;
}

inline Pool pool_of(const Frame& frame, const engine::FoldedPool& pool, const Tensor& last) {
  return {pool.planes, volume_of(last.shape), frame.at<uint8_t>(pool.winners)};
}

inline Source source_of(const Frame& frame, const Tensor& values,
                        const engine::Epilogue& epilogue = {}) {
  return {volume_of(unpooled(epilogue.pool, values)),
          frame.at<std::byte>(values),
          values.type == pb::bfloat16,
          epilogue.activation,
          frame.at<std::byte>(epilogue.y),
          pool_of(frame, epilogue.pool, values)};
}

inline std::string suffix_of(engine::Activation activation, const engine::FoldedPool& pool) {
  return engine::suffix_of(activation) + (pool ? " + max pool" : "");
}

inline Sink sink_of(const Frame& frame, const engine::ConvForward& op) {
  return {frame.at<std::byte>(op.y),     op.y.type == pb::bfloat16,
          frame.at<float>(op.bias),      op.activation,
          pool_of(frame, op.pool, op.y), frame.at<std::byte>(op.addend)};
}

inline std::string suffix_of(const engine::ConvForward& op) {
  return (op.addend ? " + add" : "") + suffix_of(op.activation, op.pool);
}

}  // namespace cpu::winograd
