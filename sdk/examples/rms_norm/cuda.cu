// The GPU's kernels: a block takes a row at a time, and its threads stride along it. They only
// queue work on the context's stream, which may be recording.
#include <cmath>

#include "kernels.hpp"

namespace rms_norm {
namespace {

template <class T>
__global__ void forward_kernel(Operands<T> at, float epsilon) {
  for (int64_t row = blockIdx.x; row < at.rows; row += gridDim.x) {
    const int64_t first = row * at.width;
    float squares = 0;
    for (int64_t k = threadIdx.x; k < at.width; k += blockDim.x) {
      squares += float(at.x[first + k]) * float(at.x[first + k]);
    }
    const float r = 1 / sqrtf(pb::cuda::block_sum(squares) / float(at.width) + epsilon);
    if (threadIdx.x == 0) {
      at.r[row] = r;
    }
    for (int64_t k = threadIdx.x; k < at.width; k += blockDim.x) {
      at.y[first + k] = T(float(at.x[first + k]) * r * at.gain[k]);
    }
  }
}

template <class T>
__global__ void input_gradient_kernel(Operands<T> at) {
  for (int64_t row = blockIdx.x; row < at.rows; row += gridDim.x) {
    const int64_t first = row * at.width;
    float products = 0;
    for (int64_t k = threadIdx.x; k < at.width; k += blockDim.x) {
      products += float(at.dy[first + k]) * at.gain[k] * float(at.x[first + k]);
    }
    const float r = at.r[row];
    const float pull = r * r * pb::cuda::block_sum(products) / float(at.width);
    for (int64_t k = threadIdx.x; k < at.width; k += blockDim.x) {
      const int64_t i = first + k;
      at.dx[i] = T(r * (float(at.dy[i]) * at.gain[k] - float(at.x[i]) * pull));
    }
  }
}

template <class T>
__global__ void gain_gradient_kernel(Operands<T> at) {
  for (int64_t k = pb::cuda::first_index(); k < at.width; k += pb::cuda::index_stride()) {
    sum_column(at, k);
  }
}

pb::cuda::Grid block_for_each(int64_t rows) {
  return pb::cuda::grid_for(rows * pb::cuda::block_threads);
}

// A GPU is never asked for doubles.
template <class Body>
void dispatch(const pb::LayerCall& call, const Body& body) {
  pb::dispatch<float, pb::Bfloat16, pb::Float16>(call.output->type, body);
}

}  // namespace

void forward_on_gpu(const pb::Context& context, const pb::LayerCall& call, double epsilon) {
  dispatch(call, [&](auto value) {
    using T = decltype(value);
    const Operands<T> at(call, false);
    pb::cuda::launch(context, forward_kernel<T>, block_for_each(at.rows), at,
                     static_cast<float>(epsilon));
  });
}

void backward_on_gpu(const pb::Context& context, const pb::LayerCall& call) {
  dispatch(call, [&](auto value) {
    using T = decltype(value);
    const Operands<T> at(call, true);
    pb::cuda::launch(context, gain_gradient_kernel<T>, pb::cuda::grid_for(at.width), at);
    if (at.dx != nullptr) {
      pb::cuda::launch(context, input_gradient_kernel<T>, block_for_each(at.rows), at);
    }
  });
}

}  // namespace rms_norm
