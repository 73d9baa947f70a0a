#include "plugins/backends/cuda/cudnn/fused_attention.hpp"

#include <algorithm>

#include "plugins/backends/cuda/cudnn/engines.hpp"
#include "plugins/backends/cuda/cudnn/handle.hpp"
#include "plugins/backends/cuda/cudnn/staged_attention.hpp"

namespace gpu {
namespace {

using cudnn::StagedAttention;

// Before this version the backward pass needs the keys padded to a multiple of 128.
constexpr size_t least_attention_version = 91600;
// Each takes about half a second to compile.
constexpr size_t most_attention_engines = 3;

// Its dropout draws other numbers than those that the op promises. In fp32 it has no gradient, and
// rounds to TF32.
bool suits_cudnn(const engine::Attention& op) {
  constexpr int64_t row_alignment = StagedAttention::row_alignment;
  return op.q.type.bits == 16 && op.dropout.rate == 0 && op.q.shape[3] % row_alignment == 0 &&
         op.v.shape[3] % row_alignment == 0 && op.k.shape[2] > 1 &&
         std::max(op.q.shape[2], op.k.shape[2]) <= INT32_MAX &&
         cudnnGetVersion() >= least_attention_version;
}

bool suits_cudnn(const engine::AttentionBackward& op) {
  return suits_cudnn(op.forward);
}

}  // namespace

struct FusedAttention::State {
  // Compiled or refused once, for all the layers that are alike.
  struct AttentionEngine {
    cudnn::Engine engine;
    std::optional<cudnn::Plan> plan;
    std::string refusal;

    const cudnn::Plan& built(cudnnHandle_t library) {
      if (!engine.failure.empty()) {
        throw pb::Error(engine.failure);
      }
      if (!refusal.empty()) {
        throw pb::Unsupported(refusal);
      }
      try {
        return plan ? *plan : plan.emplace(library, engine.configuration);
      } catch (const pb::Error& error) {
        refusal = error.status() == PB_UNSUPPORTED ? error.what() : "";
        throw;
      }
    }
  };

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
  for (auto& each : state_->engines_for(*call, settings)) {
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
