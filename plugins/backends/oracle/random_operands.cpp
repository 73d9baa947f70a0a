#include "plugins/backends/oracle/random_operands.hpp"

#include <ranges>

#include "plugins/backends/device/allocation.hpp"
#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/attention.hpp"
#include "plugins/backends/oracle/made_up_values.hpp"

namespace oracle {
namespace {

// A result of one element is 0 half of the time, behind a ReLU.
constexpr int most_attempts = 8;
// Behind several selections it is 0 more often still, and a step so small costs nothing to repeat.
constexpr int most_attempts_if_tiny = 128;
constexpr int64_t tiny_count = 16;

using engine::Range;
using engine::Tensors;

// No one range suits every chain of functions: a threshold far away hides a fraction, and two
// random reals are never equal. So the later attempts at one draw its operands in other ways.
enum class Draw { as_the_op_says, small_reals, small_whole_numbers };

Draw draw_of(const engine::Step& step, int attempt) {
  const auto* call = std::get_if<engine::Call>(&step.work);
  const bool is_elementwise =
      call != nullptr && (call->name() == "function" || call->name() == "chain");
  if (!is_elementwise || attempt % most_attempts < most_attempts / 2) {
    return Draw::as_the_op_says;
  }
  return attempt % 2 == 0 ? Draw::small_reals : Draw::small_whole_numbers;
}

// The values that suit each buffer of a step.
std::map<engine::BufferId, Range> ranges_of(const engine::Step& step, Draw draw = {}) {
  constexpr Range positive{0.25, 1};
  const auto usual = [&](const Tensor& operand) {
    if (!engine::is_real(operand.type)) {
      return Range{0, operand.type == pb::uint8 ? 2.0 : 4.0};
    }
    if (draw == Draw::small_whole_numbers) {
      return Range{-1, 3};
    }
    // Variances and counts are among these.
    return operand.shape.size() == 1 ? positive : Range{};
  };
  std::map<engine::BufferId, Range> ranges;
  const auto* call = std::get_if<engine::Call>(&step.work);
  for (const Tensor& operand : step.operands) {
    // A custom layer's integers are labels, which only the dataset can make valid.
    ranges[operand.buffer] = usual(operand);
    ranges[operand.buffer].kept = call == nullptr && !engine::is_real(operand.type);
  }
  if (const engine::WeightUpdate* update = update_in(step)) {
    // Small, so that their rounding does not hide a small learning rate.
    ranges[update->master.buffer] = {-0x1p-6, 0x1p-6};
    for (const Tensor& slot : update->state) {
      ranges[slot.buffer] = positive;
    }
  }
  if (call == nullptr) {
    return ranges;
  }
  std::vector<Range> of_inputs;
  std::ranges::transform(call->inputs, std::back_inserter(of_inputs), usual);
  if (call->op->ranges != nullptr && draw == Draw::as_the_op_says) {
    call->op->ranges(*call, of_inputs);
  }
  for (size_t i = 0; i < of_inputs.size(); ++i) {
    ranges[call->inputs[i].buffer] = of_inputs[i];
  }
  ranges.erase(Tensor{}.buffer);
  return ranges;
}

// A kernel's frame, with random values in its operands.
class RandomFrame {
 public:
  RandomFrame(const KernelCall& call, const std::set<void*>& fields, Audit& audit, Draw draw = {})
      : frame(call.frame), addresses_(audit.addresses) {
    if (addresses_.empty()) {
      addresses_.assign(frame.addresses.begin(), frame.addresses.end());
    }
    for (const Tensor& operand : call.step->operands) {
      addresses_[operand.buffer] = frame.addresses[operand.buffer];
    }
    frame.addresses = addresses_;
    std::map<engine::BufferId, Range> ranges = ranges_of(*call.step, draw);
    // Each operand has a period of its own, so that the terms of a long sum do not repeat.
    int64_t period = 32'749;
    const Tensors& operands = call.step->operands;
    // The inputs come last, since a result may have the memory of one.
    for (const Tensor& operand : operands | std::views::reverse) {
      const auto [least, most, kept] = ranges[operand.buffer];
      if (kept) {
        continue;
      }
      // The dataset's memory may never be written.
      if (void*& address = addresses_[operand.buffer]; fields.contains(address)) {
        int64_t end = 0;
        for (const Tensor& view : operands) {
          end = view.buffer == operand.buffer ? std::max(end, view.offset + view.span()) : end;
        }
        address = held_.emplace_back(allocate(audit.device, end * pb::size_of(operand.type))).get();
      }
      Floats values =
          uniform_values(std::min(operand.span(), period), least, most, pb::Random(++audit.seed));
      for (float& value : values) {
        // Rounding to a float may have reached the end of the range.
        const bool whole = !engine::is_real(operand.type) || draw == Draw::small_whole_numbers;
        value = whole ? (value < most ? std::floor(value) : static_cast<float>(least)) : value;
      }
      fill_with(values, operand, frame, audit.device);
      period -= 2;
    }

    // The real step may have been skipped, or have taken the loss scale anywhere.
    engine::StepBlock block;
    block.state.update = 2;
    block.state.loss_scale =
        audit.precision.may_overflow() ? engine::StepBlock::first_loss_scale : 1;
    audit.device.copy_in(frame.block, &block, sizeof(block));
    if (call.kernel->refresh) {
      call.kernel->refresh(frame);
    }
  }
  RandomFrame(const RandomFrame&) = delete;
  RandomFrame& operator=(const RandomFrame&) = delete;

  engine::Frame frame;

 private:
  std::vector<void*>& addresses_;
  std::vector<engine::Allocation> held_;
};

Evidence inspect_on(const RandomFrame& random, const KernelCall& call, Audit& audit) {
  try {
    Inspection inspection(audit, *call.kernel, random.frame);
    inspect(*call.step, inspection);
    return std::move(inspection.evidence);
  } catch (const pb::Error& error) {
    throw in_step(*call.step,
                  pb::Error(std::string(error.what()) + ", on random operands", error.status()));
  }
}

void check_again(CheckedCall& call, const std::set<void*>& fields, Audit& audit, int attempt) {
  const RandomFrame random(call, fields, audit, draw_of(*call.step, attempt));
  const ResultNames blind = inspect_on(random, call, audit).blind();
  std::erase_if(call.unproven, [&](const std::string& name) { return !blind.contains(name); });
}

// The last key that exists, and in a cache the one after it, get values that outweigh all others.
void enlarge_last_values(const engine::Attention& op, const engine::Frame& frame,
                         engine::Device& device) {
  const int64_t keys = op.v.shape[2];
  const int64_t existing = op.key_count ? keys - 1 : keys;
  if (op.key_count) {
    device.copy_in(frame.at(op.key_count), &existing, sizeof(existing));
  }
  if (op.mask) {
    fill_with({1}, op.mask, frame, device);
  }
  const Floats large{16 * std::sqrt(static_cast<float>(keys))};
  const pb::Shape strides = op.v.strides();
  for (int64_t head = 0; head < op.v.shape[0] * op.v.shape[1]; ++head) {
    const int64_t first = engine::offset_of(head, {op.v.shape[0], op.v.shape[1]}, strides);
    for (int64_t key = existing - 1; key < keys; ++key) {
      fill_with(large, op.v.viewed({op.v.shape[3]}, {1}, first + key * strides[2]), frame, device);
    }
  }
}

}  // namespace

void check_on_random_operands(std::vector<CheckedCall>& calls, const std::set<void*>& fields,
                              Audit& audit) {
  for (int attempt = 0; attempt < most_attempts_if_tiny; ++attempt) {
    const auto is_due = [attempt](const CheckedCall& call) {
      const auto is_tiny = [](const Tensor& operand) { return operand.count() <= tiny_count; };
      return !call.unproven.empty() &&
             (attempt < most_attempts || std::ranges::all_of(call.step->operands, is_tiny));
    };
    if (std::ranges::none_of(calls, is_due)) {
      return;
    }
    std::set<engine::BufferId> needed_indices;
    for (const CheckedCall& call : calls) {
      if (!is_due(call)) {
        continue;
      }
      for (const auto& [buffer, range] : ranges_of(*call.step)) {
        if (range.kept) {
          needed_indices.insert(buffer);
        }
      }
    }
    for (CheckedCall& call : calls) {
      // The first kernel that has them as an operand makes them.
      size_t made = 0;
      for (const Tensor& operand : call.step->operands) {
        made += needed_indices.erase(operand.buffer);
      }
      if (made > 0 || is_due(call)) {
        check_again(call, fields, audit, attempt);
      }
    }
  }
}

void check_last_keys(const std::vector<CheckedCall>& calls, const std::set<void*>& fields,
                     Audit& audit) {
  // Calls of one signature have one kernel.
  std::set<std::string> signatures;
  for (const CheckedCall& each : calls) {
    const auto* call = std::get_if<engine::Call>(&each.step->work);
    if (call != nullptr && call->name() == "attention" &&
        signatures.insert(call->signature()).second) {
      const RandomFrame random(each, fields, audit);
      enlarge_last_values(engine::Attention::of(*call), random.frame, audit.device);
      inspect_on(random, each, audit);
    }
  }
}

bool objects_to_random_inputs(const KernelCall& call, const std::set<void*>& fields, Audit& audit) {
  const Tensor& counts = call.layer().operands.outputs[0];
  const RandomFrame random(call, fields, audit);
  audit.device.zero(random.frame.at(counts), counts.bytes());
  call.kernel->run(random.frame);
  const Values found(audit.device, random.frame, counts);
  double total = 0;
  for (int64_t i = 0; i < counts.count(); ++i) {
    total += found[i];
  }
  return total > 0;
}

}  // namespace oracle
