// cuDNN takes an additive bias and a causal mask. Whatever else hides a key, a kernel of ours first
// writes into a bias in the workspace, which has only the axes along which it varies.
#include "plugins/backends/cuda/cudnn/staged_attention.hpp"

#include "plugins/backends/cuda/cudnn/attention_graph.hpp"
#include "plugins/backends/cuda/kernels/attention.hpp"

namespace gpu::cudnn {

StagedAttention::StagedAttention(const engine::Attention& op) : given_(renumbered(op)) {
  engine::Attention seen = with_bias(given_);
  align({&seen.q, &seen.k, &seen.v});
  graph_ = attention_graph(seen);
  may_lack_keys_ = op.mask || (op.causal && (op.key_count || op.q.shape[2] > op.k.shape[2]));
}

// A query with no key has a `log_sums` of 0, and so no share in any gradient.
StagedAttention::StagedAttention(const engine::AttentionBackward& op)
    : given_(renumbered(op.forward)) {
  engine::AttentionBackward seen{with_bias(given_), renumbered(op.dy), renumbered(op.dq),
                                 renumbered(op.dk), renumbered(op.dv)};
  align({&seen.forward.q, &seen.forward.k, &seen.forward.v, &seen.forward.y, &seen.dy});
  const Tensor row_sums = temporary(given_.log_sums.shape, pb::float32);
  graph_ = attention_gradient_graph(seen, row_sums, temporary(op.dq.shape, pb::float32));
}

std::string StagedAttention::suffix() const {
  return std::string(bias_ ? ", with a bias" : "") + (copies_.empty() ? "" : ", on dense copies");
}

// A causal mask shows in the tensors' ids.
std::string StagedAttention::signature() const {
  std::string text;
  for (const auto& [uid, tensor] : graph_.bindings().tensors) {
    text += std::to_string(uid) + pb::to_string(tensor.type) + pb::to_string(tensor.shape) +
            pb::to_string(tensor.strides());
  }
  return text;
}

void StagedAttention::queue(const Frame& frame, const Plan& plan) const {
  std::vector<void*> addresses{frame.workspace()};
  for (const engine::BufferId buffer : buffers_) {
    addresses.push_back(frame.addresses[static_cast<size_t>(buffer)]);
  }
  const Frame own{frame.context, frame.block, frame.cache, addresses};
  for (const Kernel& copy : copies_) {
    copy.run(own);
  }
  if (bias_) {
    queue_attention_bias(own, in_bias_, bias_);
  }
  std::map<int64_t, void*> operands;
  for (const auto& [uid, tensor] : graph_.bindings().tensors) {
    operands[uid] = own.at(tensor);
  }
  std::map<int64_t, uint32_t> scalars = graph_.bindings().scalars;
  for (auto& [uid, bits] : scalars) {
    operands[uid] = &bits;
  }
  plan.queue(operands, plan.workspace_bytes() > 0 ? frame.workspace(temporary_bytes_) : nullptr);
  if (may_lack_keys_) {
    queue_clear_keyless_queries(own, given_);
  }
}

Tensor StagedAttention::renumbered(Tensor tensor) {
  if (tensor) {
    buffers_.push_back(tensor.buffer);
    tensor.buffer = static_cast<engine::BufferId>(buffers_.size());
  }
  return tensor;
}

engine::Attention StagedAttention::renumbered(engine::Attention op) {
  op.mask = op.mask.broadcast_to({op.q.shape[0], op.q.shape[1], op.q.shape[2], op.k.shape[2]});
  for (Tensor* tensor : {&op.q, &op.k, &op.v, &op.mask, &op.key_count, &op.y, &op.log_sums}) {
    *tensor = renumbered(*tensor);
  }
  return op;
}

Tensor StagedAttention::temporary(const pb::Shape& shape, PbType type) {
  Tensor tensor{shape, type, engine::Layout::planar, 0,
                static_cast<int64_t>(temporary_bytes_) / pb::size_of(type)};
  temporary_bytes_ += engine::aligned(tensor.bytes());
  return tensor;
}

void StagedAttention::align(std::initializer_list<Tensor*> inputs) {
  for (Tensor* input : inputs) {
    const bool is_broadcast =
        input->bytes() < static_cast<uint64_t>(input->count() * pb::size_of(input->type));
    if (is_broadcast || !has_rows_aligned_to(*input, row_alignment)) {
      const Tensor copy = temporary(input->shape, input->type);
      copies_.push_back(make_kernel(engine::Convert{1, *input, copy}));
      *input = copy;
    }
  }
}

engine::Attention StagedAttention::with_bias(engine::Attention op) {
  const int64_t queries = op.q.shape[2];
  const int64_t keys = op.k.shape[2];
  op.causal = op.causal && queries > 1;
  if (!op.mask && !op.key_count && (!op.causal || queries <= keys)) {
    return op;
  }
  // Beside a bias, cuDNN's causal mask must be square.
  in_bias_ = op;
  in_bias_.causal = op.causal && (op.key_count || queries != keys);
  op.causal = op.causal && !in_bias_.causal;
  const auto varying = [&](size_t axis) {
    return op.mask && op.mask.strides()[axis] != 0 ? op.q.shape[axis] : 1;
  };
  const int64_t row = (keys + row_alignment - 1) / row_alignment * row_alignment;
  bias_ =
      temporary({varying(0), varying(1), in_bias_.causal ? queries : varying(2), row}, pb::float32);
  pb::Shape strides = bias_.strides();
  strides[2] = bias_.shape[2] > 1 ? row : 0;
  op.mask = bias_.viewed({bias_.shape[0], bias_.shape[1], queries, keys}, strides);
  op.key_count = {};
  return op;
}

}  // namespace gpu::cudnn
