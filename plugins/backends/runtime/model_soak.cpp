// What a compiled model does for a soak, beside its steps.
#include <chrono>

#include "plugins/backends/runtime/compiled_model.hpp"

namespace engine {

std::unique_ptr<Checksums> CompiledModel::make_checksums(Checksums::Scope scope) const {
  const Plan& plan = plans_.front();
  return std::make_unique<Checksums>(device_, plan.program, plan.kernels, graph_.outputs, scope);
}

const Checksums& CompiledModel::checksums() const {
  if (!checksums_) {
    throw pb::Error("the model was not prepared for a soak");
  }
  return *checksums_;
}

void CompiledModel::fetch_checksums(uint64_t* sums) {
  device_.queue_copy_out(sums, checksums().sums(), checksums().bytes());
}

// Another scale would give other bits, so it comes down as far as it must before the first step.
void CompiledModel::settle_loss_scale(PbStep first) {
  first.loss = nullptr;
  StepBlock block;
  do {
    step(first);
    device_.copy_out(&block, frame().block, sizeof(block));
  } while (block.state.skip != 0 && block.state.loss_scale > 1);
}

void CompiledModel::find_unsteady_kernel(PbStep repeated, const pb::Report& report) {
  constexpr int64_t least_replays = 4;
  constexpr int64_t most_replays = 10'000;
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  // With a hook, no recording is replayed.
  const PbHook hook{PB_HOOK_SIZE, nullptr, [](void*, int64_t) {}, [](void*, int64_t) {}};
  repeated.hook = &hook;
  repeated.loss = nullptr;
  repeated.first_token = nullptr;
  // The recordings hold the usual ones' addresses.
  std::unique_ptr<Checksums> usual =
      std::exchange(checksums_, make_checksums(Checksums::Scope::every_kernel));
  const std::vector<Checksums::Entry>& entries = checksums_->entries();
  std::vector<uint64_t> first;
  std::vector<uint64_t> sums(entries.size());
  size_t earliest = entries.size();
  int64_t replays = 0;
  int64_t unsteady = 0;
  for (; replays < least_replays ||
         (replays < most_replays && std::chrono::steady_clock::now() < end);
       ++replays) {
    step(repeated);
    device_.copy_out(sums.data(), checksums_->sums(), checksums_->bytes());
    first = replays == 0 ? sums : first;
    const auto differing =
        static_cast<size_t>(std::ranges::mismatch(sums, first).in1 - sums.begin());
    unsteady += differing < entries.size() ? 1 : 0;
    earliest = std::min(earliest, differing);
  }
  report.metric("replays", static_cast<double>(replays));
  if (unsteady > 0) {
    report.metric("unsteady_replays", static_cast<double>(unsteady));
    report.metric("in_plugin", entries[earliest].in_plugin ? 1 : 0);
    report.property("kernel", entries[earliest].name);
  }
  checksums_ = std::move(usual);
}

}  // namespace engine
