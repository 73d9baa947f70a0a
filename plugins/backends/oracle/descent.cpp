#include "plugins/backends/oracle/descent.hpp"

#include <plugbench/options.hpp>

#include "plugins/backends/device/allocation.hpp"
#include "plugins/backends/oracle/made_up_values.hpp"

namespace oracle {
namespace {

constexpr int64_t trial_updates = 4;
constexpr int64_t elementwise_count = 4096;
constexpr int64_t largest_count = int64_t{1} << 22;
// In standard deviations of a random walk, since some optimizers add noise on purpose.
constexpr double beyond_chance = 5;

struct Trial {
  Sum climb;  // of each weight's change times its gradient
  bool changed = false;
};

Trial try_update(const engine::WeightUpdate& update, int64_t count, engine::Frame frame,
                 engine::Device& device) {
  // Pairs of equal weights with opposite gradients, in which a weight decay cancels. Some are 0,
  // where the smallest step shows.
  Floats weights = uniform_values(count, -0.1, 0.1, pb::Random(1));
  Floats gradient = uniform_values(count, 0.05, 0.1, pb::Random(2));
  for (int64_t i = 0; i + 1 < count; i += 2) {
    weights[i + 1] = weights[i] = i % 8 == 0 ? 0 : weights[i];
    gradient[i + 1] = -gradient[i];
  }
  const uint64_t bytes = count * sizeof(float);
  const engine::Allocation memory = allocate(device, PB_OPTIMIZER_WORKSPACE_BYTES + bytes);
  frame.context.workspace = memory.get();
  frame.context.workspace_bytes = PB_OPTIMIZER_WORKSPACE_BYTES;
  auto* given = frame.workspace<float>(PB_OPTIMIZER_WORKSPACE_BYTES);
  device.copy_in(given, gradient.data(), bytes);
  device.copy_in(frame.at(update.master), weights.data(), bytes);
  for (const Tensor& slot : update.state) {
    device.zero(frame.at(slot), bytes);
  }

  engine::StepBlock block;
  for (int64_t step = 0; step < trial_updates; ++step) {
    block.begin(step, 1, true);
    device.copy_in(frame.block, &block, sizeof(block));
    update.apply(frame, 0, count, given);
  }

  Floats found(count);
  device.copy_out(found.data(), frame.at(update.master), bytes);
  Trial trial{{}, found != weights};
  for (int64_t i = 0; i < count; ++i) {
    trial.climb.add((double{found[i]} - weights[i]) * gradient[i]);
  }
  for (const Tensor& slot : update.state) {
    device.copy_out(found.data(), frame.at(slot), bytes);
    trial.changed = trial.changed || std::ranges::count(found, 0.0F) != count;
  }
  return trial;
}

bool has_learning_rate(const PbModelRequest& request) {
  const pb::Options options(request.optimizer_options);
  const auto found = options.all().find("learning_rate");
  const double* rate = found != options.all().end() ? std::get_if<double>(&found->second) : nullptr;
  return rate != nullptr && *rate > 0;
}

}  // namespace

void require_descent(const std::vector<KernelCall>& updates, Audit& audit) {
  bool idle = !updates.empty();
  for (const KernelCall& call : updates) {
    const engine::WeightUpdate& update = *update_in(*call.step);
    const bool elementwise = (update.table->flags & PB_OPTIMIZER_ELEMENTWISE) != 0;
    const int64_t count =
        elementwise ? std::min(update.master.count(), elementwise_count) : update.master.count();
    if (count > largest_count) {
      idle = false;
      continue;
    }
    const auto [climb, changed] = try_update(update, count, call.frame, audit.device);
    if (climb.value > beyond_chance * std::sqrt(climb.squares)) {
      throw in_step(*call.step, pb::Error("'" + update.name() +
                                              "' moves the weights up their gradient, which "
                                              "raises the loss; an update must move them down it",
                                          PB_WRONG));
    }
    idle = idle && !changed;
  }
  if (idle && has_learning_rate(audit.request)) {
    throw pb::Error("optimizer '" + update_in(*updates.front().step)->optimizer_name +
                        "' changes no weight and no state, though its learning_rate is above 0",
                    PB_WRONG);
  }
}

}  // namespace oracle
