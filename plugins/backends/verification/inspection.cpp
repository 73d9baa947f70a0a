#include "plugins/backends/verification/inspection.hpp"

#include <format>

#include "plugins/backends/verification/samples.hpp"

namespace verification {

double Inspection::read(const Tensor& tensor, int64_t logical_index) const {
  const engine::Extent extent = tensor.extent();
  const auto [sample, channel, position] = place_of(extent, logical_index);
  const int64_t bytes = pb::size_of(tensor.type);
  alignas(double) std::byte element[sizeof(double)] = {};
  audit.device.copy_out(
      element, frame_.at<std::byte>(tensor) + extent.offset(sample, channel, position) * bytes,
      bytes);
  return element_of(element, tensor.type, 0);
}

engine::StepBlock Inspection::read_block() const {
  engine::StepBlock block;
  audit.device.copy_out(&block, frame_.block, sizeof(block));
  return block;
}

std::vector<int64_t> Inspection::samples(const Tensor& tensor,
                                         const std::vector<size_t>& sparse_axes) const {
  return tensor ? samples_of(tensor.shape, ++audit.seed, sparse_axes) : std::vector<int64_t>{};
}

void Inspection::expect(const std::string& what, const Tensor& tensor, int64_t logical_index,
                        Estimate estimate) {
  if (tensor) {
    const bool half = tensor.type == pb::float16;
    estimate.tolerance += 2 * unit_of(tensor.type) * std::abs(estimate.value) +
                          Precision(half ? PB_PRECISION_FP16 : PB_PRECISION_FP32, false).smallest();
    expectations_.push_back({what, tensor, logical_index, estimate});
  }
}

void Inspection::run() {
  kernel_.run(frame_);
  for (const auto& [what, tensor, index, estimate] : expectations_) {
    compare(what + " at " + index_text(tensor.shape, index), read(tensor, index), estimate);
  }
}

void Inspection::compare(const std::string& what, double found, Estimate estimate) const {
  const auto [value, tolerance] = estimate;
  // Every check would pass from here on. In fp16 an overflow is expected, and skips the update.
  if (std::isnan(value) && !audit.precision.may_overflow()) {
    throw pb::Error("an operand of " + what + " is not a number, after the timed steps",
                    PB_DIVERGED);
  }
  if (!std::isfinite(value) || !std::isfinite(tolerance) || found == value) {
    return;
  }
  // A tolerance is some units of the largest partial result, which may have overflowed.
  const double largest_part = std::abs(value) + tolerance / (8 * audit.precision.unit());
  if (!std::isfinite(found) && largest_part > audit.precision.largest()) {
    return;
  }
  if (const double error = std::abs(found - value); error <= tolerance) {
    audit.closest_call = std::max(audit.closest_call, error / tolerance);
    return;
  }
  fail(std::format("gave {:.7g} for {}, where fp64 gives {:.7g} and rounding explains {:.2g}",
                   found, what, value, tolerance));
}

void Inspection::fail(const std::string& fault) const {
  throw pb::Error("'" + kernel_.implementation + "' " + fault, PB_WRONG);
}

std::string index_text(const pb::Shape& shape, int64_t logical_index) {
  pb::Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; logical_index /= shape[axis]) {
    index[axis] = logical_index % shape[axis];
  }
  return pb::to_string(index);
}

}  // namespace verification
