#include "plugins/backends/cpu/kernels.hpp"

namespace cpu {

Kernel make_kernel(const engine::Dropout& op) {
  Kernel kernel{"dropout"};
  engine::Extent extent = op.x.extent();
  extent.channels_last = !op.x.is_in(engine::Layout::planar);
  with_compute_type(op.x.type, [&]<class T>(T) {
    kernel.run = [op, extent](const Frame& frame) {
      const pb::Random random = op.random.fork(frame.block->state.step);
      const float scale = 1 / (1 - op.rate);
      const T* x = frame.at<T>(op.x);
      T* y = frame.at<T>(op.y);
      pb::parallel_ranges(frame.context, extent.count(), grain, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const bool kept = random.uniform(op.first_index + extent.logical(i)) >= op.rate;
          y[i] = T(static_cast<float>(x[i]) * (kept ? scale : 0));
        }
      });
    };
  });
  return kernel;
}

}  // namespace cpu
