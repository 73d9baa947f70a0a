// cuDNN takes an additive bias and a causal mask. Whatever else hides a key, a kernel of ours first
// writes into a bias in the workspace, which has only the axes along which it varies.
#include "plugins/backends/cuda/cudnn/fused_attention.hpp"

#include <algorithm>

#include "plugins/backends/cuda/cudnn/attention_graph.hpp"
#include "plugins/backends/cuda/cudnn/engines.hpp"
#include "plugins/backends/cuda/cudnn/handle.hpp"
#include "plugins/backends/cuda/cudnn/plan.hpp"
#include "plugins/backends/cuda/kernels/attention.hpp"

namespace gpu {
namespace {

// Before this version the backward pass needs the keys padded to a multiple of 128.
constexpr size_t least_attention_version = 91600;
// 16 bytes of a 16-bit type.
constexpr int64_t row_alignment = 8;
// Each takes about half a second to compile.
constexpr size_t most_attention_engines = 3;

// A call as cuDNN gets it. Its operands are numbered anew, and the workspace is buffer 0.
class StagedAttention {
 public:
  explicit StagedAttention(const engine::Attention& op) : given_(renumbered(op)) {
    engine::Attention seen = with_bias(given_);
    align({&seen.q, &seen.k, &seen.v});
    graph_ = cudnn::attention_graph(seen);
    may_lack_keys_ = op.mask || (op.causal && (op.key_count || op.q.shape[2] > op.k.shape[2]));
  }

  // A query with no key has a `log_sums` of 0, and so no share in any gradient.
  explicit StagedAttention(const engine::AttentionBackward& op) : given_(renumbered(op.forward)) {
    engine::AttentionBackward seen{with_bias(given_), renumbered(op.dy), renumbered(op.dq),
                                   renumbered(op.dk), renumbered(op.dv)};
    align({&seen.forward.q, &seen.forward.k, &seen.forward.v, &seen.forward.y, &seen.dy});
    const Tensor row_sums = temporary(given_.log_sums.shape, pb::float32);
    graph_ = cudnn::attention_gradient_graph(seen, row_sums, temporary(op.dq.shape, pb::float32));
  }

  [[nodiscard]] const cudnn::OperationGraph& graph() const { return graph_; }
  [[nodiscard]] uint64_t temporary_bytes() const { return temporary_bytes_; }
  [[nodiscard]] std::string suffix() const {
    return std::string(bias_ ? ", with a bias" : "") + (copies_.empty() ? "" : ", on dense copies");
  }

  // Equal for two calls that one plan serves. A causal mask shows in the tensors' ids.
  [[nodiscard]] std::string signature() const {
    std::string text;
    for (const auto& [uid, tensor] : graph_.bindings().tensors) {
      text += std::to_string(uid) + pb::to_string(tensor.type) + pb::to_string(tensor.shape) +
              pb::to_string(tensor.strides());
    }
    return text;
  }

  void queue(const Frame& frame, const cudnn::Plan& plan) const {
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

 private:
  Tensor renumbered(Tensor tensor) {
    if (tensor) {
      buffers_.push_back(tensor.buffer);
      tensor.buffer = static_cast<engine::BufferId>(buffers_.size());
    }
    return tensor;
  }

  engine::Attention renumbered(engine::Attention op) {
    op.mask = op.mask.broadcast_to({op.q.shape[0], op.q.shape[1], op.q.shape[2], op.k.shape[2]});
    for (Tensor* tensor : {&op.q, &op.k, &op.v, &op.mask, &op.key_count, &op.y, &op.log_sums}) {
      *tensor = renumbered(*tensor);
    }
    return op;
  }

  Tensor temporary(const pb::Shape& shape, PbType type) {
    Tensor tensor{shape, type, engine::Layout::planar, 0,
                  static_cast<int64_t>(temporary_bytes_) / pb::size_of(type)};
    temporary_bytes_ += engine::aligned(tensor.bytes());
    return tensor;
  }

  void align(std::initializer_list<Tensor*> inputs) {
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

  engine::Attention with_bias(engine::Attention op) {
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
    bias_ = temporary({varying(0), varying(1), in_bias_.causal ? queries : varying(2), row},
                      pb::float32);
    pb::Shape strides = bias_.strides();
    strides[2] = bias_.shape[2] > 1 ? row : 0;
    op.mask = bias_.viewed({bias_.shape[0], bias_.shape[1], queries, keys}, strides);
    op.key_count = {};
    return op;
  }

  std::vector<engine::BufferId> buffers_;  // the call's own, from buffer 1 on
  engine::Attention given_;
  engine::Attention in_bias_{};
  Tensor bias_;
  std::vector<Kernel> copies_;
  bool may_lack_keys_ = false;
  uint64_t temporary_bytes_ = 0;
  cudnn::OperationGraph graph_;
};

// Its dropout draws other numbers than those that the op promises. In fp32 it has no gradient, and
// rounds to TF32.
bool suits_cudnn(const engine::Attention& op) {
  return op.q.type.bits == 16 && op.dropout.rate == 0 && op.q.shape[3] % row_alignment == 0 &&
         op.v.shape[3] % row_alignment == 0 && op.k.shape[2] > 1 &&
         std::max(op.q.shape[2], op.k.shape[2]) <= INT32_MAX &&
         cudnnGetVersion() >= least_attention_version;
}

bool suits_cudnn(const engine::AttentionBackward& op) {
  return suits_cudnn(op.forward);
}

// Compiled once, for all the layers that are alike.
struct AttentionEngine {
  cudnn::Engine engine;
  std::optional<cudnn::Plan> plan;

  const cudnn::Plan& built(cudnnHandle_t handle) {
    if (!engine.failure.empty()) {
      throw pb::Error(engine.failure);
    }
    return plan ? *plan : plan.emplace(handle, engine.configuration);
  }
};

}  // namespace

struct FusedAttention::State {
  explicit State(cudaStream_t stream) : handle(stream) {}

  std::vector<AttentionEngine>& engines_for(const StagedAttention& call,
                                            const engine::Settings& settings) {
    const auto [place, is_new] = engines.try_emplace(call.signature());
    if (is_new) {
      // Room for copies of the operands. Some engines ask for as much as the scores would take.
      uint64_t most_workspace_bytes = uint64_t{256} << 20U;
      for (const auto& [uid, tensor] : call.graph().bindings().tensors) {
        most_workspace_bytes += 3 * tensor.bytes();
      }
      for (const cudnn::Engine& engine :
           cudnn::leading_engines([&] { return call.graph().finish(handle.get()); }, settings,
                                  most_workspace_bytes, most_attention_engines)) {
        place->second.push_back({engine});
      }
    }
    return place->second;
  }

  cudnn::LazyHandle handle;
  std::map<std::string, std::vector<AttentionEngine>> engines;
};

FusedAttention::FusedAttention(cudaStream_t stream) : state_(std::make_unique<State>(stream)) {}

FusedAttention::~FusedAttention() = default;

template <class Op>
bool FusedAttention::has_plan(const Op& op, const engine::Settings& settings) {
  const auto builds = [](const engine::Candidate& candidate) {
    try {
      candidate.build();
      return true;
    } catch (const pb::Error& error) {
      if (error.status() != PB_UNSUPPORTED) {
        throw;
      }
      return false;
    }
  };
  return suits_cudnn(op) && std::ranges::any_of(candidates(op, settings), builds);
}

template <class Op>
engine::Candidates FusedAttention::candidates(const Op& op, const engine::Settings& settings) {
  const auto call = std::make_shared<const StagedAttention>(op);
  engine::Candidates found;
  for (AttentionEngine& each : state_->engines_for(*call, settings)) {
    const std::string name = "cudnn attention " + each.engine.name + call->suffix();
    found.push_back({name, [=, &each, &handle = state_->handle] {
                       const cudnn::Plan& plan = each.built(handle.get());
                       return Kernel{name, [=](const Frame& frame) { call->queue(frame, plan); },
                                     call->temporary_bytes() + plan.workspace_bytes()};
                     }});
  }
  return found;
}

template bool FusedAttention::has_plan(const engine::Attention&, const engine::Settings&);
template bool FusedAttention::has_plan(const engine::AttentionBackward&, const engine::Settings&);
template engine::Candidates FusedAttention::candidates(const engine::Attention&,
                                                       const engine::Settings&);
template engine::Candidates FusedAttention::candidates(const engine::AttentionBackward&,
                                                       const engine::Settings&);

}  // namespace gpu
