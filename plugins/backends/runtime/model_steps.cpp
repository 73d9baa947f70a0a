// How a compiled model runs a step: a kernel at a time, or from recordings.
#include "plugins/backends/runtime/compiled_model.hpp"
#include "plugins/backends/runtime/dependencies.hpp"

namespace engine {

CompiledModel::Plan& CompiledModel::plan_for(int32_t phase) {
  for (Plan& plan : plans_) {
    if (plan.phase == phase) {
      return plan;
    }
  }
  throw pb::Error("the model was not compiled for this phase");
}

void CompiledModel::run_stages(const Plan& plan, const PbStep& step, const Stages& stages) const {
  stages.once();
  if (plan.phase == PB_PHASE_GENERATE && PB_HAS(PbStep, &step, first_token) &&
      step.first_token != nullptr) {
    step.first_token(step.host);
  }
  for (int64_t round = 0; round < plan.program.decode_rounds; ++round) {
    stages.round(round);
  }
  if (const Checksums* sums = checksums_of(plan)) {
    sums->after_all(frame());
  }
}

void CompiledModel::run_part(const Plan& plan, size_t first, size_t last, const Runner& runner,
                             const PbHook* hook) {
  Frame current = frame();
  current.context.phase = plan.program.phase;
  const Checksums* sums = checksums_of(plan);
  for (size_t i = first; i < last; ++i) {
    const Step& step = plan.program.steps[i];
    if (step.pass == Pass::prepare && !runner) {
      continue;
    }
    const Kernel& kernel = plan.kernels[i];
    current.context.workspace = current.at(step.workspace);
    current.context.workspace_bytes = kernel.workspace_bytes;
    current.cache = current.at(step.cache);
    if (sums != nullptr) {
      sums->before(i, current, runner != nullptr);
    }
    if (hook != nullptr) {
      hook->before(hook->self, plan.places[i]);
    }
    try {
      runner ? runner(step, kernel, current) : kernel.run(current);
    } catch (const pb::Error& error) {
      throw in_step(step, error);
    }
    if (hook != nullptr) {
      hook->after(hook->self, plan.places[i]);
    }
    if (sums != nullptr) {
      sums->after(i, current, runner != nullptr);
    }
  }
}

std::function<void()> CompiledModel::record_stretch(const Plan& plan, size_t first, size_t last) {
  std::vector<const Step*> steps;
  std::vector<Task> tasks;
  for (size_t i = first; i < last; ++i) {
    if (plan.program.steps[i].pass != Pass::prepare) {
      steps.push_back(&plan.program.steps[i]);
      tasks.push_back({[this, &plan, i] { run_part(plan, i, i + 1); }});
    }
  }
  for (size_t i = 0; std::vector<size_t>& after : dependencies_of(steps, frame())) {
    tasks[i++].after = std::move(after);
  }
  return device_.record(tasks);
}

// The host times each exchange between replicas with events of its own, so those steps are run
// anew each time, and each stretch between them is a recording.
std::function<void()> CompiledModel::record_part(const Plan& plan, size_t first, size_t last) {
  const auto exchanges = [&](size_t at) { return plan.program.steps[at].pass == Pass::exchange; };
  std::vector<std::function<void()>> parts;
  for (size_t start = first, end = first; start < last; start = end) {
    while (end < last && exchanges(end) == exchanges(start)) {
      ++end;
    }
    if (exchanges(start)) {
      parts.emplace_back([this, &plan, start, end] { run_part(plan, start, end); });
    } else if (!parts.emplace_back(record_stretch(plan, start, end))) {
      return {};
    }
  }
  return [parts] {
    for (const std::function<void()>& part : parts) {
      part();
    }
  };
}

CompiledModel::Stages CompiledModel::record(const Plan& plan) {
  const size_t decode = plan.program.first_decode_step();
  std::function<void()> once = record_part(plan, 0, decode);
  std::function<void()> round = record_part(plan, decode, plan.kernels.size());
  if (!once || !round) {
    return {};
  }
  return {std::move(once), [replay = std::move(round)](int64_t /*round*/) { replay(); }};
}

// In the order of the steps, so that a prepared value is packed while the arena still holds it.
void CompiledModel::refresh(const Plan& plan) {
  run_part(plan, 0, plan.kernels.size(),
           [this](const Step& step, const Kernel& kernel, const Frame& current) {
             if (kernel.refresh && !packed_.holds(kernel.cached)) {
               kernel.refresh(current);
             }
             if (step.pass == Pass::prepare) {
               kernel.run(current);
             }
           });
}

CompiledModel::Plan& CompiledModel::begin(const PbStep& step) {
  StepBlock* block = frame().block;
  Plan& plan = plan_for(step.phase);
  const bool training = step.phase == PB_PHASE_TRAIN;
  for (size_t i = 0; i < tensors_.fields.size(); ++i) {
    field_addresses_[i] = step.fields[i].data;
    addresses_[tensors_.fields[i].buffer] = step.fields[i].data;
  }
  if (!training && caches_are_stale_) {
    refresh(plan);
  }
  caches_are_stale_ = training;
  outputs_are_valid_ = !training;
  if (const Checksums* sums = checksums_of(plan)) {
    device_.queue_zero(sums->sums(), sums->bytes());
  }
  device_.begin_step(block, step.index, static_cast<float>(step.learning_rate_factor), training);
  return plan;
}

void CompiledModel::step_through(const PbStep& step, const Runner& runner) {
  const Plan& plan = begin(step);
  const size_t decode = plan.program.first_decode_step();
  const Runner with_masters = [&](const Step& each, const Kernel& kernel, const Frame& current) {
    packed_.unpack(kernel.cached, device_, current);
    runner(each, kernel, current);
  };
  const auto run_round = [&](int64_t round) {
    const bool watched = round == 0 || round == plan.program.decode_rounds - 1;
    run_part(plan, decode, plan.kernels.size(), watched ? with_masters : Runner());
  };
  run_stages(plan, step, {[&] { run_part(plan, 0, decode, with_masters); }, run_round});
  // Verification goes on to give the kernels weights of its own.
  packed_.forget_contents();
}

void CompiledModel::step(const PbStep& step) {
  if (std::exchange(loss_scale_must_settle_, false)) {
    settle_loss_scale(step);
  }
  Plan& plan = begin(step);
  const size_t decode = plan.program.first_decode_step();
  const auto run = [&](size_t first, size_t last) {
    if (step.hook != nullptr) {
      // A stage or a round at a time, since a device holds back only so many launches.
      device_.queue_together([&] { run_part(plan, first, last, {}, step.hook); });
    } else {
      run_part(plan, first, last);
    }
  };
  const bool replays = replays_ && step.hook == nullptr;
  if (const auto recorded = plan.replays.find(field_addresses_);
      replays && recorded != plan.replays.end()) {
    run_stages(plan, step, recorded->second);
  } else {
    // A real run comes first, because libraries set themselves up on their first call.
    run_stages(
        plan, step,
        {[&] { run(0, decode); }, [&](int64_t /*round*/) { run(decode, plan.kernels.size()); }});
    if (replays) {
      replays_ = (plan.replays[field_addresses_] = record(plan)).once != nullptr;
    }
  }
  if (step.phase == PB_PHASE_TRAIN && step.loss != nullptr) {
    device_.queue_copy_out(step.loss, &frame().block->loss, sizeof(*step.loss));
  }
}

}  // namespace engine
