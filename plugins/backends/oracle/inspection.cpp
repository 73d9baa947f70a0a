#include "plugins/backends/oracle/inspection.hpp"

#include <format>

#include "plugins/backends/oracle/checks.hpp"
#include "plugins/backends/oracle/samples.hpp"

namespace oracle {

double Inspection::read(const Tensor& tensor, int64_t logical_index) const {
  const int64_t bytes = pb::size_of(tensor.type);
  const int64_t offset = engine::offset_of(logical_index, tensor.shape, tensor.strides());
  alignas(double) std::byte element[sizeof(double)] = {};
  audit.device.copy_out(element, frame_.at<std::byte>(tensor) + offset * bytes, bytes);
  return element_of(element, tensor.type, 0);
}

engine::Operand Inspection::operand(const Tensor& tensor) {
  // A large tensor is copied from a GPU only once single elements have proved too many.
  constexpr int64_t elements_in_a_copy = int64_t{1} << 16;
  if (!tensor) {
    return {};
  }
  operands_are_finite_ = operands_are_finite_.value_or(true);
  const bool on_host = frame_.context.device.type == PB_DEVICE_CPU;
  engine::Operand made{
      tensor.shape, [this, tensor, single_reads = on_host ? 0 : tensor.span() / elements_in_a_copy,
                     all = std::optional<Values>()](int64_t index) mutable {
        if (!all && single_reads-- == 0) {
          all = read(tensor);
        }
        const double value = all ? (*all)[index] : read(tensor, index);
        if (!std::isfinite(value)) {
          operands_are_finite_ = false;
        }
        return Estimate{value};
      }};
  made.bytes = [this, tensor, all = std::optional<Values>()]() mutable {
    return (all ? *all : all.emplace(read(tensor))).bytes();
  };
  return made;
}

engine::StepBlock Inspection::read_block() const {
  engine::StepBlock block;
  audit.device.copy_out(&block, frame_.block, sizeof(block));
  return block;
}

void Inspection::write_block(const engine::StepBlock& block) const {
  audit.device.copy_in(frame_.block, &block, sizeof(block));
}

float Inspection::exchange_last(const Tensor& tensor, float value) {
  float* last = frame_.at<float>(tensor) + tensor.count() - 1;
  float held = 0;
  audit.device.copy_out(&held, last, sizeof(held));
  audit.device.copy_in(last, &value, sizeof(value));
  return held;
}

std::vector<int64_t> Inspection::samples(const Tensor& tensor,
                                         const std::vector<size_t>& sparse_axes) const {
  return tensor ? samples_of(tensor.shape, ++audit.seed, sparse_axes) : std::vector<int64_t>{};
}

void Inspection::expect(const std::string& what, const Tensor& tensor, int64_t logical_index,
                        Estimate estimate) {
  if (tensor && engine::is_real(tensor.type) && !std::isinf(estimate.value)) {
    const bool half = tensor.type == pb::float16;
    estimate.tolerance += 2 * unit_of(tensor.type) * std::abs(estimate.value) +
                          Precision(half ? PB_PRECISION_FP16 : PB_PRECISION_FP32, false).smallest();
  }
  if (tensor) {
    expectations_.push_back({what, tensor, logical_index, estimate});
  }
}

void Inspection::run() {
  constexpr size_t most_single_reads = 256;
  kernel_.run(frame_);
  std::optional<Values> all;
  if (expectations_.size() > most_single_reads &&
      std::ranges::all_of(expectations_, [&](const Expectation& each) {
        return each.what == expectations_.front().what;
      })) {
    all = read(expectations_.front().tensor);
  }
  for (const auto& [what, tensor, index, estimate] : expectations_) {
    const std::string place = " at " + index_text(tensor.shape, index);
    const double found = all ? (*all)[index] : read(tensor, index);
    // Integers and booleans are exact, so any error in them shows.
    if (engine::is_real(tensor.type)) {
      compare_result(what, found, estimate, place);
    } else {
      // One that may round either way would always be a close call.
      const double closest_call = audit.closest_call;
      compare(what + place, found, estimate);
      audit.closest_call = closest_call;
    }
  }
}

void Inspection::compare_result(const std::string& what, double found, Estimate estimate,
                                const std::string& place) {
  evidence.add(what, compare(what + place, found, estimate) ? estimate : Estimate{});
}

bool Inspection::compare(const std::string& what, double found, Estimate estimate) {
  const double value = estimate.value;
  const double tolerance = estimate.tolerance;
  // Every check would pass from here on. In fp16 an overflow is expected, and skips the update.
  // A function outside its domain gives NaN from sound operands, and a `where` may drop that.
  if (std::isnan(value) && !audit.precision.may_overflow() &&
      !operands_are_finite_.value_or(false)) {
    throw pb::Error("an operand of " + what + " is not a number, after the timed steps",
                    PB_DIVERGED);
  }
  // An infinity that is exact, as a mask's is, tells as much as any number.
  if (found == value && tolerance == 0 && operands_are_finite_.value_or(false)) {
    return true;
  }
  // Nor may it come out finite.
  if (std::isnan(value) || !std::isfinite(tolerance) ||
      (std::isinf(value) && !std::isfinite(found))) {
    return false;
  }
  if (found == value) {
    return true;
  }
  // A tolerance is some units of the largest partial result, which may have overflowed.
  const double largest_part = std::abs(value) + tolerance / (8 * audit.precision.unit());
  if (!std::isfinite(found) && largest_part > audit.precision.largest()) {
    return false;
  }
  if (const double error = std::abs(found - value); error <= tolerance) {
    audit.closest_call = std::max(audit.closest_call, error / tolerance);
    return true;
  }
  fail(std::format("gave {:.7g} for {}, where fp64 gives {:.7g} and rounding explains {:.2g}",
                   found, what, value, tolerance));
}

void Inspection::fail(const std::string& fault) const {
  throw pb::Error("'" + kernel_.implementation + "' " + fault, PB_WRONG);
}

void inspect(const engine::Step& step, Inspection& inspection) {
  if (const auto* update = std::get_if<engine::UpdateCall>(&step.subject)) {
    check(*update, inspection);
  } else if (const auto& call = std::get<engine::Call>(step.work); call.results.empty()) {
    check_step_state(call, inspection);
  } else {
    check(call, inspection);
  }
}

const engine::WeightUpdate* update_in(const engine::Step& step) {
  if (const auto* update = std::get_if<engine::UpdateCall>(&step.subject)) {
    return &update->update;
  }
  const auto* call = std::get_if<engine::Call>(&step.work);
  return call != nullptr && call->update ? &call->update : nullptr;
}

std::string index_text(const pb::Shape& shape, int64_t logical_index) {
  pb::Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; logical_index /= shape[axis]) {
    index[axis] = logical_index % shape[axis];
  }
  return pb::to_string(index);
}

}  // namespace oracle
