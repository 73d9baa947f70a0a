// A layer hides its sums, so its tolerance is found by experiment: the oracle runs again with every
// operand off by a rounding or two, and the kernel may be a few times as far off as that.
#include "plugins/backends/verification/custom_layer.hpp"

#include <array>
#include <format>

#include "plugins/backends/engine/allocation.hpp"
#include "plugins/backends/verification/repeating_batch.hpp"

namespace verification {
namespace {

// A ReLU that tips the other way changes a gradient by far more than rounding does, and fp16 may
// overflow. Neither is likely to happen on each of several batches, and a fault is. These are what
// each try multiplies the loss scale by, where there is one.
constexpr std::array<float, 6> tries{1, 1.0F / 16, 16, 1, 1.0F / 256, 1};
constexpr double spreads_allowed = 4;
// For what a kernel approximates, such as an exponential.
constexpr double least_share = 1e-4;
constexpr int64_t piece_elements = int64_t{1} << 18;

template <class Body>
void with_type(PbType type, const Body& body) {
  pb::dispatch<float, pb::Float16, pb::Bfloat16, double, int64_t>(type, body);
}

// Calls body(first, count) on pieces of a tensor that are whole periods, the last one aside.
template <class Body>
void for_each_piece(const Tensor& tensor, const Floats& period, const Body& body) {
  const int64_t step =
      std::max<int64_t>(piece_elements / std::ssize(period), 1) * std::ssize(period);
  for (int64_t first = 0; first < tensor.count(); first += step) {
    body(first, std::min(step, tensor.count() - first));
  }
}

void fill_with(const Floats& period, const Tensor& tensor, const engine::Frame& frame,
               engine::Device& device) {
  with_type(tensor.type, [&]<class T>(T) {
    std::vector<T> piece;
    for_each_piece(tensor, period, [&](int64_t first, int64_t count) {
      while (std::ssize(piece) < count) {
        piece.push_back(T(period[piece.size() % period.size()]));
      }
      device.copy_in(frame.at<T>(tensor) + first, piece.data(), count * sizeof(T));
    });
  });
}

void round_to(PbType type, Floats& values) {
  with_type(type, [&]<class T>(T) {
    for (float& value : values) {
      value = static_cast<float>(T(value));
    }
  });
}

// Inputs that are one tensor cannot hold different values.
void join_twins(const engine::Tensors& inputs, LayerInputs& period) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto first = std::ranges::find(inputs, inputs[i].buffer, &Tensor::buffer);
    period.inputs[i] = period.inputs[first - inputs.begin()];
  }
}

// Every row of the batch, against the largest value.
void compare_rows(const std::string& what, const Tensor& tensor, const Floats& expected,
                  const Floats& other, double scale, const engine::Frame& frame,
                  const Inspection& inspection) {
  if (std::ssize(expected) % (tensor.count() / tensor.shape[0]) != 0 || expected.empty()) {
    inspection.fail("gave another shape for " + what + " than its oracle");
  }
  double largest = 0;
  double spread = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    largest = std::max<double>(largest, std::abs(expected[i]));
    spread = std::max<double>(spread, std::abs(expected[i] - other[i]));
  }
  const Precision& precision = inspection.audit.precision;
  const double tolerance =
      scale * (spreads_allowed * spread + std::max(least_share, 8 * precision.unit()) * largest) +
      precision.smallest();
  const int64_t bytes = pb::size_of(tensor.type);
  std::vector<std::byte> piece;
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
    inspection.compare(what + " at " + index_text(tensor.shape, first + worst),
                       element_of(piece.data(), tensor.type, worst),
                       {scale * expected[worst % std::ssize(expected)], tolerance});
  });
}

// As a share of its norm.
void compare_sums(const std::string& name, const Tensor& tensor, const Floats& expected,
                  const Floats& other, double scale, const Inspection& inspection) {
  const Values found = inspection.read(tensor.reshaped({tensor.count()}));
  Sum norm;
  Sum spread;
  Sum error;
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    norm.add(expected[i]);
    spread.add(expected[i] - other[i]);
    error.add(found(i, 0, 0) / scale - expected[i]);
  }
  const Audit& audit = inspection.audit;
  const double share = std::max(least_share, 8 * audit.precision.unit()) +
                       few_units * std::sqrt(static_cast<double>(audit.request.batch_size));
  const double tolerance = spreads_allowed * std::sqrt(spread.squares) +
                           share * std::sqrt(norm.squares) + audit.precision.smallest() / scale;
  if (std::isfinite(tolerance) && !(std::sqrt(error.squares) <= tolerance)) {
    inspection.fail(std::format(
        "gave a gradient of {} that is {:.2g} from fp64's, whose norm is {:.2g}; rounding "
        "explains {:.2g}",
        name, std::sqrt(error.squares), std::sqrt(norm.squares), tolerance));
  }
}

}  // namespace

void LayerCheck::watch(const engine::Step& step, const engine::Kernel& kernel,
                       const engine::Frame& frame) {
  calls_.push_back({&step, &kernel, frame});
  const engine::LayerCall& call = calls_.back().subject();
  if (calls_.size() == 1) {
    period_.rows = period_of(audit_.request.batch_size, call.macs);
    for (const Tensor& input : call.operands.inputs) {
      period_.inputs.push_back(rows_of(input, frame));
    }
  }
  period_.output_gradient = rows_of(call.operands.output_gradient, frame);
  // With each row's own target, a trained layer's gradients would be little but rounding.
  if (call.ends_in_loss && call.backward) {
    Floats& targets = period_.inputs.back();
    std::ranges::rotate(targets, targets.begin() + std::ssize(targets) / period_.rows);
  }
}

Floats LayerCheck::rows_of(const Tensor& tensor, const engine::Frame& frame) const {
  Floats values;
  const int64_t width = tensor ? tensor.count() / tensor.shape[0] : 0;
  std::vector<std::byte> row(width * pb::size_of(tensor.type));
  for (int64_t i = 0; tensor && i < period_.rows; ++i) {
    const int64_t taken = i * tensor.shape[0] / period_.rows;
    audit_.device.copy_out(row.data(), frame.at<std::byte>(tensor) + taken * row.size(),
                           row.size());
    for (int64_t k = 0; k < width; ++k) {
      values.push_back(static_cast<float>(element_of(row.data(), tensor.type, k)));
    }
  }
  return values;
}

std::optional<std::string> LayerCheck::conclude() {
  const Call& last = calls_.back();
  const engine::LayerCall& call = last.subject();
  const int32_t phase = last.frame.context.phase;
  // The step has updated them since the rows were taken.
  for (const Tensor& parameter : call.operands.parameters) {
    Floats& values = period_.parameters.emplace_back(parameter.count());
    audit_.device.copy_out(values.data(), last.frame.at(parameter), parameter.bytes());
  }
  const float loss_scale =
      Inspection(audit_, *last.kernel, last.frame).read_block().state.loss_scale;

  for (size_t attempt = 0;; ++attempt) {
    LayerResults expected;
    LayerResults other;
    try {
      if (attempt == 0) {
        require_independent_rows(origin_, call, phase, period_);
      } else {
        period_ = nudged(0x1p-7, 0, 2 * attempt);
      }
      join_twins(call.operands.inputs, period_);
      expected = results_on_repeats(origin_, call, phase, period_);
      other = results_on_repeats(origin_, call, phase,
                                 nudged(0, 2 * audit_.precision.unit(), 2 * attempt + 1));
    } catch (const pb::Error& error) {
      return error.what();
    }
    try {
      run_and_compare(period_, expected, other,
                      loss_scale * (origin_.formats.scales_loss ? tries.at(attempt) : 1));
      return std::nullopt;
    } catch (const pb::Error& error) {
      if (error.status() != PB_WRONG || attempt + 1 == tries.size()) {
        throw;
      }
    }
  }
}

LayerInputs LayerCheck::nudged(double shrinking, double rounding, uint64_t seed) const {
  const engine::LayerCall& call = calls_.back().subject();
  const pb::Random random(seed);
  int64_t draws = 0;
  const auto scale = [&](Floats& values, double least, double most) {
    for (float& value : values) {
      value = static_cast<float>(value * (1 + least + (most - least) * random.uniform(draws++)));
    }
  };
  LayerInputs result = period_;
  for (size_t i = 0; i < result.inputs.size(); ++i) {
    const pb::Field& input = call.inputs[i];
    if (input.classes == 0 && shrinking > 0) {
      scale(result.inputs[i], -shrinking, 0);
      round_to(input.type, result.inputs[i]);
    } else if (input.classes == 0) {
      scale(result.inputs[i], -2 * unit_of(input.type), 2 * unit_of(input.type));
    }
  }
  for (Floats& parameter : result.parameters) {
    scale(parameter, -rounding, rounding);
  }
  return result;
}

void LayerCheck::run_and_compare(const LayerInputs& given, const LayerResults& expected,
                                 const LayerResults& other, float loss_scale) {
  // The arena is free once the step is over, but the dataset's fields may never be written. So the
  // inputs get memory of their own.
  const engine::LayerOperands& all = calls_.back().subject().operands;
  const engine::Frame& any = calls_.back().frame;
  std::vector<void*> addresses(any.addresses.begin(), any.addresses.end());
  std::vector<engine::Allocation> held;
  engine::Frame frame = any;
  frame.addresses = addresses;
  for (size_t i = 0; i < all.inputs.size(); ++i) {
    if (const Tensor& input = all.inputs[i]) {
      addresses[input.buffer] = held.emplace_back(allocate(audit_.device, input.bytes())).get();
      fill_with(given.inputs[i], input, frame, audit_.device);
    }
  }

  for (const Call& each : calls_) {
    frame.context = each.frame.context;
    const engine::LayerCall& call = each.subject();
    Inspection inspection(audit_, *each.kernel, frame);
    engine::StepBlock block = inspection.read_block();
    block.loss = 0;
    block.state.loss_scale = loss_scale;
    audit_.device.copy_in(frame.block, &block, sizeof(block));
    try {
      if (call.operands.output_gradient) {
        fill_with(given.output_gradient, call.operands.output_gradient, frame, audit_.device);
      }
      inspection.run();
      if (!call.backward) {
        compare_rows("the result", all.output, expected.output, other.output, 1, frame, inspection);
        continue;
      }
      const double scale = call.ends_in_loss ? loss_scale : 1;
      if (call.ends_in_loss) {
        const double share = least_share + 8 * audit_.precision.unit() +
                             few_units * std::sqrt(static_cast<double>(audit_.request.batch_size));
        inspection.compare("the loss", inspection.read_block().loss,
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
        compare_sums(call.parameter_names[i], all.parameter_gradients[i],
                     expected.parameter_gradients[i], other.parameter_gradients[i], scale,
                     inspection);
      }
    } catch (const pb::Error& error) {
      throw in_step(*each.step, error);
    }
  }
}

}  // namespace verification
