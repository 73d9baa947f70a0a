// A layer hides its sums, so its tolerance is found by experiment: the oracle runs again with every
// operand off by a rounding or two, and the kernel may be a few times as far off as that.
#include "plugins/backends/oracle/custom_layer.hpp"

#include <array>
#include <format>
#include <ranges>

#include "plugins/backends/device/allocation.hpp"
#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/oracle/repeating_batch.hpp"
#include "plugins/backends/runtime/transfer.hpp"

namespace oracle {
namespace {

// A ReLU that tips the other way changes a gradient by far more than rounding does, and fp16 may
// overflow. Neither is likely to happen on each of several batches, and a fault is. These are what
// each try multiplies the loss scale by, where there is one.
constexpr std::array<float, 6> tries{1, 1.0F / 16, 16, 1, 1.0F / 256, 1};
constexpr double spreads_allowed = 4;
// For what a kernel approximates, such as an exponential.
constexpr double least_share = 1e-4;
// The gradient that a layer is given is random, since a trained network's may be all zeros. It is
// small enough that a sum over a large batch fits in fp16.
constexpr double gradient_bound = 0x1p-6;

// Multiplies each value by 1 plus a share from `least` to `most`.
void nudge(Floats& values, double least, double most, const pb::Random& random) {
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = static_cast<float>(values[i] * (1 + least + (most - least) * random.uniform(i)));
  }
}

// The same operands, as a kernel might round them.
LayerInputs as_rounded(LayerInputs given, const engine::CustomLayer& layer, double unit,
                       const pb::Random& random) {
  int64_t draws = 0;
  for (size_t i = 0; i < given.inputs.size(); ++i) {
    if (const double share = 2 * engine::unit_of(layer.inputs[i].type);
        layer.inputs[i].classes == 0) {
      nudge(given.inputs[i], -share, share, random.fork(draws++));
    }
  }
  for (Floats& parameter : given.parameters) {
    nudge(parameter, -2 * unit, 2 * unit, random.fork(draws++));
  }
  return given;
}

// A maximum has no derivative where values are equal, as saturated or narrow ones often are.
LayerInputs without_ties(LayerInputs given, const engine::LayerCall& call,
                         const pb::Random& random) {
  constexpr double share = 1.0 / 16;
  int64_t draws = 0;
  for (size_t i = 0; i < given.inputs.size(); ++i) {
    if (call.operands.input_gradients[i]) {
      nudge(given.inputs[i], -share, 0, random.fork(draws++));
    }
  }
  for (Floats& parameter : given.parameters) {
    nudge(parameter, -share, 0, random.fork(draws++));
  }
  return given;
}

// Operands that are one tensor cannot hold different values.
void join_twins(const engine::Tensors& tensors, std::vector<Floats>& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    const auto first = std::ranges::find_if(tensors, [&](const Tensor& other) {
      return other.buffer == tensors[i].buffer && other.offset == tensors[i].offset;
    });
    values[i] = values[first - tensors.begin()];
  }
}

bool overlap_in_part(const engine::Tensors& tensors) {
  return std::ranges::any_of(tensors, [&](const Tensor& a) {
    return a && std::ranges::any_of(tensors, [&](const Tensor& b) {
             return a.buffer == b.buffer && a.offset <= b.offset &&
                    b.offset < a.offset + a.count() &&
                    (a.offset != b.offset || a.count() != b.count());
           });
  });
}

Floats read_floats(engine::Device& device, const engine::Frame& frame, const Tensor& weight) {
  Floats values(weight.count());
  device.copy_out(values.data(), frame.at(weight), weight.bytes());
  return values;
}

double largest_difference(const Floats& first, const Floats& second) {
  double largest = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    largest = std::max<double>(largest, std::abs(first[i] - second[i]));
  }
  return largest;
}

double largest_of(const Floats& values) {
  return largest_difference(values, Floats(values.size()));
}

double share_allowed(const Audit& audit) {
  return std::max(least_share, 8 * audit.precision.unit());
}

// Every element of a tensor that repeats `expected`. False if an overflow left some unchecked.
bool compare_all(const std::string& what, const Tensor& tensor, const Floats& expected,
                 double scale, double tolerance, const engine::Frame& frame,
                 Inspection& inspection) {
  const int64_t bytes = pb::size_of(tensor.type);
  std::vector<std::byte> piece;
  bool compared = true;
  for_each_piece(tensor, expected, [&](int64_t first, int64_t count) {
    piece.resize(count * bytes);
    inspection.audit.device.copy_out(piece.data(), frame.at<std::byte>(tensor) + first * bytes,
                                     piece.size());
    int64_t worst = 0;
    double worst_error = 0;
    for (int64_t i = 0, row = 0; i < count;
         ++i, row = row + 1 < std::ssize(expected) ? row + 1 : 0) {
      const double error =
          std::abs(element_of(piece.data(), tensor.type, i) - scale * expected[row]);
      if (error > worst_error || std::isnan(error)) {
        worst = i;
        worst_error = error;
      }
    }
    compared &= inspection.compare(what + " at " + index_text(tensor.shape, first + worst),
                                   element_of(piece.data(), tensor.type, worst),
                                   {scale * expected[worst % std::ssize(expected)], tolerance});
  });
  return compared;
}

// Every row of the batch, against the largest value.
void compare_rows(const std::string& what, const Tensor& tensor, const Floats& expected,
                  const Floats& other, double scale, const engine::Frame& frame,
                  Inspection& inspection) {
  const int64_t width = tensor.shape.empty() ? 1 : tensor.count() / tensor.shape[0];
  if (std::ssize(expected) % width != 0 || expected.empty()) {
    inspection.fail("gave another shape for " + what + " than its oracle");
  }
  const Audit& audit = inspection.audit;
  const double largest = largest_of(expected);
  const double tolerance = scale * (spreads_allowed * largest_difference(expected, other) +
                                    share_allowed(audit) * largest) +
                           audit.precision.smallest();
  const bool compared = compare_all(what, tensor, expected, scale, tolerance, frame, inspection);
  inspection.evidence.add(what, {compared ? scale * largest : 0, tolerance});
}

// Against the largest change, which may be far smaller than the rounding of a 16-bit result. A
// state may rightly stay as it is, so none counts as blind.
void compare_state(const std::string& name, const Tensor& tensor, const Floats& before,
                   const Floats& expected, const Floats& other, const engine::Frame& frame,
                   Inspection& inspection) {
  const Audit& audit = inspection.audit;
  const double tolerance = spreads_allowed * largest_difference(expected, other) +
                           share_allowed(audit) * largest_difference(expected, before) +
                           engine::few_units * largest_of(expected) + audit.precision.smallest();
  compare_all("the state " + name, tensor, expected, 1, tolerance, frame, inspection);
}

// As a share of its norm.
void compare_sums(const std::string& name, const Tensor& tensor, const Floats& expected,
                  const Floats& other, double scale, const engine::Frame& frame,
                  Inspection& inspection) {
  const Floats found = read_floats(inspection.audit.device, frame, tensor);
  engine::Sum norm;
  engine::Sum spread;
  engine::Sum error;
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    norm.add(expected[i]);
    spread.add(expected[i] - other[i]);
    error.add(found[i] / scale - expected[i]);
  }
  const Audit& audit = inspection.audit;
  const double share = share_allowed(audit) +
                       engine::few_units * std::sqrt(static_cast<double>(audit.request.batch_size));
  const double tolerance = spreads_allowed * std::sqrt(spread.squares) +
                           share * std::sqrt(norm.squares) + audit.precision.smallest() / scale;
  if (std::isfinite(tolerance) && !(std::sqrt(error.squares) <= tolerance)) {
    inspection.fail(std::format(
        "gave a gradient of {} that is {:.2g} from fp64's, whose norm is {:.2g}; rounding "
        "explains {:.2g}",
        name, std::sqrt(error.squares), std::sqrt(norm.squares), tolerance));
  }
  inspection.evidence.add("the gradient of " + name, {std::sqrt(norm.squares), tolerance});
}

}  // namespace

void LayerCheck::watch(const KernelCall& call) {
  calls_.push_back(call);
  try {
    if (obstacle_.empty()) {
      take_operands(call);
    }
  } catch (const NoOracle& error) {
    obstacle_ = error.what();
  }
}

void LayerCheck::take_operands(const KernelCall& call) {
  const engine::LayerOperands& operands = call.layer().operands;
  if (overlap_in_part(operands.inputs) || overlap_in_part(operands.output_gradients)) {
    throw NoOracle("two of its operands overlap in part");
  }
  if (calls_.size() == 1) {
    period_.rows = period_of(audit_.request.batch_size, layer());
    for (const Tensor& input : operands.inputs) {
      period_.inputs.push_back(rows_of(input, call.frame));
    }
    for (const Tensor& state : operands.states) {
      Floats& values = period_.states.emplace_back(read_floats(audit_.device, call.frame, state));
      // Zeros would agree with a kernel that never reads them.
      if (largest_of(values) == 0) {
        values = uniform_values(state.count(), 0.01, 1, pb::Random(++audit_.seed));
      }
    }
  }
  for (const Tensor& gradient : operands.output_gradients) {
    if (gradient) {
      round_to(gradient.type, period_.output_gradients.emplace_back(uniform_values(
                                  gradient.count() / gradient.shape[0] * period_.rows,
                                  -gradient_bound, gradient_bound, pb::Random(++audit_.seed))));
    }
  }
  // With each row's own target, a trained layer's gradients would be little but rounding.
  if (layer().ends_in_loss() && call.layer().backward) {
    Floats& targets = period_.inputs.back();
    std::ranges::rotate(targets, targets.begin() + std::ssize(targets) / period_.rows);
  }
}

Floats LayerCheck::rows_of(const Tensor& tensor, const engine::Frame& frame) const {
  Floats values;
  if (!tensor) {
    return values;
  }
  const int64_t batch = audit_.request.batch_size;
  const bool whole = period_.rows == batch;
  const int64_t width = whole ? tensor.count() : tensor.count() / batch;
  std::vector<std::byte> row(width * pb::size_of(tensor.type));
  for (int64_t i = 0; i < (whole ? 1 : period_.rows); ++i) {
    const int64_t taken = i * batch / period_.rows;
    audit_.device.copy_out(row.data(), frame.at<std::byte>(tensor) + taken * row.size(),
                           row.size());
    for (int64_t k = 0; k < width; ++k) {
      values.push_back(static_cast<float>(element_of(row.data(), tensor.type, k)));
    }
  }
  return values;
}

std::string LayerCheck::conclude() {
  if (!obstacle_.empty()) {
    return "it has no oracle: " + obstacle_;
  }
  const KernelCall& last = calls_.back();
  // The step has updated them since the rows were taken.
  for (const Tensor& parameter : last.layer().operands.parameters) {
    period_.parameters.push_back(read_floats(audit_.device, last.frame, parameter));
  }
  const Inspection inspection(audit_, *last.kernel, last.frame);
  const engine::StepBlock block = inspection.read_block();

  std::vector<std::string> mismatches;
  std::string blindness;
  for (size_t number = 0; number < tries.size(); ++number) {
    // Each try is another step, since a layer may do nothing in some.
    period_.step_state = block.state;
    period_.step_state.step += static_cast<int64_t>(number);
    period_.step_state.loss_scale *= origin_.formats.scales_loss ? tries.at(number) : 1;
    // Operands that have shown a mismatch are kept, so that others cannot excuse it.
    random_operands_ = !blindness.empty() && (random_operands_ || mismatches.empty());
    const auto [outcome, text] = attempt(number);
    if (outcome == Attempt::Outcome::decided) {
      inspection.write_block(block);
      return text;
    }
    (outcome == Attempt::Outcome::blind ? blindness : mismatches.emplace_back()) = text;
  }
  if (2 * mismatches.size() > tries.size()) {
    throw pb::Error(mismatches.back(), PB_WRONG);
  }
  inspection.write_block(block);
  return mismatches.empty() ? blindness : "it failed some tries: " + mismatches.back();
}

LayerCheck::Attempt LayerCheck::attempt(size_t number) {
  using enum Attempt::Outcome;
  const engine::LayerCall& call = calls_.back().layer();
  const int32_t phase = calls_.back().frame.context.phase;
  const pb::Random random(number);
  if (random_operands_) {
    randomize_operands(random.fork("operands"));
  }
  for (size_t i = 0; number > 0 && i < period_.inputs.size(); ++i) {
    if (layer().inputs[i].classes == 0) {
      nudge(period_.inputs[i], -0x1p-7, 0, random.fork(static_cast<int64_t>(i)));
      round_to(layer().inputs[i].type, period_.inputs[i]);
    }
  }
  // A running mean that has settled moves by little but rounding.
  for (size_t i = 0; number > 0 && i < period_.states.size(); ++i) {
    nudge(period_.states[i], -0.5, 0, random.fork("states").fork(static_cast<int64_t>(i)));
  }
  join_twins(call.operands.inputs, period_.inputs);
  join_twins(call.operands.output_gradients, period_.output_gradients);

  LayerResults expected;
  LayerResults other;
  try {
    period_ = rows_for_oracle(origin_, call, phase, period_);
    expected = results_on_repeats(origin_, call, phase, period_);
    other = results_on_repeats(
        origin_, call, phase,
        as_rounded(period_, layer(), audit_.precision.unit(), random.fork("rounding")));
  } catch (const pb::Error& error) {
    return {decided, std::string("it has no oracle: ") + error.what()};
  }

  ResultNames blind_results;
  try {
    blind_results = run_and_compare(period_, expected, other);
  } catch (const pb::Error& error) {
    if (error.status() == PB_WRONG) {
      return {mismatch, error.what()};
    }
    if (!random_operands_) {
      throw;
    }
    return {decided,
            std::string("its own operands could show no error, and random ones do not suit it: ") +
                error.what()};
  }

  OracleReview review;
  try {
    review = review_oracle(origin_, call, phase, without_ties(period_, call, random.fork("ties")));
  } catch (const pb::Error& error) {
    return {decided, std::string("finite differences could not be taken: ") + error.what()};
  }
  return conclude_from(review, blind_results);
}

LayerCheck::Attempt LayerCheck::conclude_from(const OracleReview& review,
                                              const ResultNames& blind_results) {
  using enum Attempt::Outcome;
  const KernelCall& last = calls_.back();
  const auto& [outcome, text] = review.gradients;
  if (outcome == GradientCheck::Outcome::missing) {
    throw in_step(*last.step, pb::Error("'" + last.kernel->implementation + "' " + text, PB_WRONG));
  }
  // A layer may count a few operations on each value, where its expansion counts none.
  double allowed_macs = 1.25 * static_cast<double>(review.macs);
  for (const engine::LayerInput& input : layer().inputs) {
    allowed_macs += 16 * static_cast<double>(pb::element_count(input.shape)) /
                    static_cast<double>(audit_.request.batch_size);
  }
  if (review.expanded && static_cast<double>(layer().macs) > allowed_macs) {
    ++audit_.miscounted_layers;
    return {decided, std::format("its plan claims {} multiply-adds for a sample, and its expansion "
                                 "has {}; correct its forward_macs",
                                 layer().macs, review.macs)};
  }
  if (outcome == GradientCheck::Outcome::differs) {
    return {decided, text};
  }
  if (!review.expanded && origin_.formats.compute == pb::float64) {
    return {decided, "it has no expansion, and in fp64 the timed code would be its own oracle"};
  }
  if (!blind_results.empty()) {
    return {blind, blindness_text(blind_results)};
  }
  return {outcome == GradientCheck::Outcome::blind ? blind : decided, text};
}

void LayerCheck::randomize_operands(const pb::Random& random) {
  const engine::LayerCall& call = calls_.back().layer();
  int64_t draws = 0;
  for (size_t i = 0; i < period_.inputs.size(); ++i) {
    // A layer that has met no negative value may not be defined for one.
    if (Floats& values = period_.inputs[i]; layer().inputs[i].classes == 0) {
      const bool is_signed = std::ranges::any_of(values, [](float value) { return value < 0; });
      values = uniform_values(std::ssize(values), is_signed ? -1 : 0.01, 1, random.fork(draws++));
    }
  }
  for (size_t i = 0; i < period_.parameters.size(); ++i) {
    const Tensor& master = call.operands.parameters[i];
    const Tensor& copy = call.operands.copies[i];
    const double bound = engine::weight_range(master.shape).most;
    const Floats& values = period_.parameters[i] = uniform_values(
        master.count(), master.shape.size() > 1 ? -bound : bound / 4, bound, random.fork(draws++));
    engine::upload(audit_.device, calls_.back().frame,
                   {master, copy.buffer != master.buffer ? copy : Tensor{}},
                   engine::source_of(values.data()));
  }
}

ResultNames LayerCheck::run_and_compare(const LayerInputs& given, const LayerResults& expected,
                                        const LayerResults& other) {
  // The arena is free once the step is over, but the dataset's fields, weights and constants may
  // never be written. So what the layer is given gets memory of its own.
  const engine::LayerOperands& all = calls_.back().layer().operands;
  std::map<engine::BufferId, uint64_t> needed_bytes;
  for (const engine::Tensors& group : {all.inputs, all.output_gradients}) {
    for (const Tensor& tensor : group | std::views::filter(&Tensor::operator bool)) {
      uint64_t& bytes = needed_bytes[tensor.buffer];
      bytes = std::max(bytes, tensor.offset * pb::size_of(tensor.type) + tensor.bytes());
    }
  }
  engine::Frame frame = calls_.back().frame;
  std::vector<void*> addresses(frame.addresses.begin(), frame.addresses.end());
  frame.addresses = addresses;
  std::vector<engine::Allocation> held;
  for (const auto& [buffer, bytes] : needed_bytes) {
    addresses[buffer] = held.emplace_back(allocate(audit_.device, bytes)).get();
  }
  const auto fill = [&](const engine::Tensors& tensors, const std::vector<Floats>& values) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (tensors[i]) {
        fill_with(values[i], tensors[i], frame, audit_.device);
      }
    }
  };
  fill(all.inputs, given.inputs);
  fill(all.output_gradients, given.output_gradients);
  fill(all.states, given.states);

  ResultNames blind;
  for (const KernelCall& each : calls_) {
    frame.context = each.frame.context;
    frame.cache = each.frame.cache;
    Inspection inspection(audit_, *each.kernel, frame);
    inspection.write_block({given.step_state});
    try {
      inspection.run();
      for (size_t i = 0; i < all.states.size(); ++i) {
        compare_state(layer().state_names[i], all.states[i], given.states[i], expected.states[i],
                      other.states[i], frame, inspection);
      }
      if (!each.layer().backward) {
        for (size_t i = 0; i < all.outputs.size(); ++i) {
          compare_rows(all.outputs.size() == 1 ? "the result" : "output " + std::to_string(i + 1),
                       all.outputs[i], expected.outputs[i], other.outputs[i], 1, frame, inspection);
        }
        blind.merge(inspection.evidence.blind());
        continue;
      }
      const double scale = layer().ends_in_loss() ? given.step_state.loss_scale : 1;
      if (layer().ends_in_loss()) {
        const double share =
            least_share + 8 * audit_.precision.unit() +
            engine::few_units * std::sqrt(static_cast<double>(audit_.request.batch_size));
        inspection.compare_result(
            "the loss", inspection.read_block().loss,
            {expected.loss, spreads_allowed * std::abs(expected.loss - other.loss) +
                                share * std::abs(expected.loss)});
      }
      for (size_t i = 0; i < all.inputs.size(); ++i) {
        if (all.input_gradients[i]) {
          compare_rows("the gradient of input " + std::to_string(i + 1), all.input_gradients[i],
                       expected.input_gradients[i], other.input_gradients[i], scale, frame,
                       inspection);
        }
      }
      for (size_t i = 0; i < all.parameters.size(); ++i) {
        compare_sums(layer().parameter_names[i], all.parameter_gradients[i],
                     expected.parameter_gradients[i], other.parameter_gradients[i], scale, frame,
                     inspection);
      }
      blind.merge(inspection.evidence.blind());
    } catch (const pb::Error& error) {
      throw in_step(*each.step, error);
    }
  }
  return blind;
}

}  // namespace oracle
