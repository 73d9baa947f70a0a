#include "plugins/backends/runtime/roof.hpp"

#include <chrono>

#include "plugins/backends/device/program.hpp"
#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/matmul.hpp"
#include "plugins/backends/runtime/attempts.hpp"
#include "plugins/backends/runtime/scratch.hpp"

namespace engine {
namespace {

// The sizes grow until a run takes this long, so that a slow device is not held up.
constexpr double long_enough_seconds = 0.02;

// After a pause, as for filling the operands, a virtual machine's cores can get half the bandwidth
// for some tenths of a second. So several threads on operands beyond any cache try for that long.
double fastest_seconds(const Device& device, Scratch& scratch, const Call& call,
                       const Kernel& kernel) {
  constexpr uint64_t uncached_bytes = uint64_t{1} << 27;
  constexpr std::chrono::milliseconds settling_time{600};
  const bool may_settle = device.context().device.type == PB_DEVICE_CPU &&
                          device.context().thread_count > 1 &&
                          std::ranges::any_of(call.inputs, [](const Tensor& input) {
                            return input && input.bytes() >= uncached_bytes;
                          });
  const auto end = std::chrono::steady_clock::now() + settling_time;
  double seconds = scratch.seconds_of(kernel);
  while (may_settle && std::chrono::steady_clock::now() < end) {
    seconds = std::min(seconds, scratch.seconds_of(kernel));
  }
  return seconds;
}

double seconds_of(Device& device, const Call& call, int32_t precision) {
  Scratch scratch(device, call.operands());
  Attempts attempts(device);
  double seconds = 0;
  for (const Candidate& candidate : device.candidates(call, {PB_PHASE_INFER, precision})) {
    if (attempts.attempt(candidate.name, [&] {
          seconds = fastest_seconds(device, scratch, call, candidate.build());
        })) {
      return seconds;
    }
  }
  throw attempts.error();
}

// Work over seconds, in the largest trial as the size grows from `first` to `last`.
template <class Trial>
double rate_at_size(int64_t first, int64_t last, int64_t growth, const Trial& trial) {
  double rate = 0;
  for (int64_t size = first; size <= last; size *= growth) {
    const auto [work, seconds] = trial(size);
    rate = work / seconds;
    if (seconds > long_enough_seconds) {
      break;
    }
  }
  return rate;
}

}  // namespace

double measure_flops(Device& device, int32_t precision) {
  if (const double own = device.peak_flops(precision); own > 0) {
    return own;
  }
  const PbType type = device.formats(precision, PB_LAYOUT_AUTO).compute;
  return rate_at_size(64, 8192, 2, [&](int64_t side) {
    Buffers buffers;
    const auto matrix = [&] { return buffers.add(Storage::arena, {side, side}, type); };
    const Matmul op{matrix(), matrix().viewed({side, side}, {1, side}), {}, matrix()};
    return std::pair(2 * std::pow(static_cast<double>(side), 3),
                     seconds_of(device, op.call(), precision));
  });
}

double measure_bandwidth(Device& device) {
  const PbType type = device.formats(PB_PRECISION_FP32, PB_LAYOUT_AUTO).compute;
  constexpr int64_t columns = 1024;
  // Two tensors of 256 MiB, where there is room.
  const auto rows_that_fit = static_cast<int64_t>(device.available_bytes() / 32 / columns);
  return rate_at_size(16, std::min<int64_t>(65536, rows_that_fit), 8, [&](int64_t rows) {
    Buffers buffers;
    const Tensor sum = buffers.add(Storage::arena, {rows, columns}, type);
    const Call add{&op_named("function"),
                   function_attributes({Function::add}),
                   {sum, buffers.add(Storage::arena, sum.shape, type)},
                   {sum}};
    return std::pair(3 * static_cast<double>(sum.bytes()),
                     seconds_of(device, add, PB_PRECISION_FP32));
  });
}

double measure_read_bandwidth(Device& device) {
  const Formats formats = device.formats(PB_PRECISION_FP32, PB_LAYOUT_AUTO);
  constexpr int64_t columns = 2048;
  // A tensor of 512 MiB, where there is room.
  const auto rows_that_fit = static_cast<int64_t>(device.available_bytes() / 32 / columns);
  return rate_at_size(16, std::min<int64_t>(65536, rows_that_fit), 8, [&](int64_t rows) {
    Buffers buffers;
    Tensor matrix = buffers.add(Storage::arena, {rows, columns}, formats.compute);
    matrix.constant = true;
    const Call sums{&op_named("reduce"),
                    Attributes().set("maximum", false).set("scale", 1.0),
                    {matrix},
                    {buffers.add(Storage::arena, {rows, 1}, formats.exact)}};
    const Matmul product{buffers.add(Storage::arena, {1, columns}, formats.compute),
                         matrix.viewed({columns, rows}, {1, columns}),
                         {},
                         buffers.add(Storage::arena, {1, rows}, formats.compute)};
    return std::pair(static_cast<double>(matrix.bytes()),
                     std::min(seconds_of(device, sums, PB_PRECISION_FP32),
                              seconds_of(device, product.call(), PB_PRECISION_FP32)));
  });
}

}  // namespace engine
