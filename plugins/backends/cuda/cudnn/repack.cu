// Each thread writes a run of the target's innermost axis, 16 bytes where the length and the
// address allow it, and gathers the run from the source one value at a time.
#include <algorithm>
#include <limits>

#include "plugins/backends/cuda/cudnn/repack.hpp"
#include "plugins/backends/cuda/kernels/launch.cuh"

namespace gpu {
namespace {

constexpr int run_bytes = 16;
constexpr int innermost = Repack::rank - 1;

template <class From, class To, int Lanes>
__global__ void repack_kernel(Repack::Axes axes, int64_t runs, bool add, const From* from, To* to) {
  await_previous_kernel();
  using Run = pb::cuda::Pack<To, Lanes>;
  for (int64_t run = pb::cuda::first_index(); run < runs; run += pb::cuda::index_stride()) {
    auto rest = static_cast<uint32_t>(run * Lanes);
    const auto next = [&](int axis) {
      const auto length = static_cast<uint32_t>(axes.to[axis]);
      const int32_t at = static_cast<int32_t>(rest % length) - axes.shift[axis];
      rest /= length;
      return at;
    };
    const int32_t first = next(innermost);
    int64_t source = first;
    int64_t stride = axes.from[innermost];
    bool inside = true;
    PB_UNROLL
    for (int axis = innermost - 1; axis >= 0; --axis) {
      const int32_t at = next(axis);
      inside = inside && at >= 0 && at < axes.from[axis];
      source += at * stride;
      stride *= axes.from[axis];
    }
    Run values = add ? Run::load(to + run * Lanes) : Run{};
    PB_UNROLL
    for (int lane = 0; lane < Lanes; ++lane) {
      if (inside && first + lane >= 0 && first + lane < axes.from[innermost]) {
        values.lanes[lane] = To(float(values.lanes[lane]) + float(from[source + lane]));
      }
    }
    values.store(to + run * Lanes);
  }
}

template <class From, class To>
void launch_repack(const PbContext& context, const Repack::Axes& axes, int64_t count, bool add,
                   const void* from, void* to) {
  constexpr int lanes = run_bytes / sizeof(To);
  const bool in_runs =
      axes.to[innermost] % lanes == 0 && reinterpret_cast<uintptr_t>(to) % run_bytes == 0;
  const int64_t runs = in_runs ? count / lanes : count;
  queue_kernel(context, in_runs ? repack_kernel<From, To, lanes> : repack_kernel<From, To, 1>,
               pb::cuda::grid_for(runs), axes, runs, add, static_cast<const From*>(from),
               static_cast<To*>(to));
}

// From the right, so that missing axes are the outermost.
void place(pb::Shape values, engine::Layout layout, int32_t filler, int32_t (&axes)[Repack::rank]) {
  if (layout == engine::Layout::channels_last && values.size() > 2) {
    std::rotate(values.begin() + 1, values.begin() + 2, values.end());
  }
  values.insert(values.begin(), Repack::rank - values.size(), filler);
  std::transform(values.begin(), values.end(), axes,
                 [](int64_t value) { return static_cast<int32_t>(value); });
}

}  // namespace

Repack::Repack(const engine::Tensor& from, const engine::Tensor& to, const pb::Shape& shift)
    : from_type_(from.type), to_type_(to.type), count_(to.count()) {
  if (std::max(from.count(), count_) > std::numeric_limits<int32_t>::max()) {
    throw pb::Unsupported("a tensor of " + pb::to_string(to.shape) + " is too large to repack");
  }
  pb::Shape shifts(to.shape.size() - shift.size());
  shifts.insert(shifts.end(), shift.begin(), shift.end());
  // One long axis has longer runs.
  const bool is_flat = from.shape == to.shape && shifts == pb::Shape(shifts.size());
  place(is_flat ? pb::Shape{count_} : from.shape, to.layout, 1, axes_.from);
  place(is_flat ? pb::Shape{count_} : to.shape, to.layout, 1, axes_.to);
  place(shifts, to.layout, 0, axes_.shift);
}

void Repack::queue(const PbContext& context, const void* from, void* to, bool add) const {
  pb::dispatch<float, pb::Bfloat16, pb::Float16>(from_type_, [&](auto value) {
    using From = decltype(value);
    if (to_type_ == from_type_) {
      launch_repack<From, From>(context, axes_, count_, add, from, to);
    } else {
      launch_repack<From, float>(context, axes_, count_, add, from, to);
    }
  });
}

}  // namespace gpu
