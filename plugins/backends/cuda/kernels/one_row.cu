// A product with one row, as in decoding a token, which only reads the weights once. A warp takes
// each result, whose weights must lie side by side. It asks for them while the kernel before it is
// still running.
#include "plugins/backends/cuda/kernels/view.cuh"

namespace gpu {
namespace {

constexpr unsigned one_row_warps = 4;
constexpr int one_row_packs = 6;  // that a thread has under way
constexpr int cache_line_bytes = 128;

template <class T>
struct OneRow {
  int64_t results;
  int terms;
  int64_t weight_stride;
  const T* x;
  const T* weights;
  const T* bias;
  const T* addend;
  T* y;
};

template <class T, int N>
__global__ void __launch_bounds__(one_row_warps* warp_threads) one_row_kernel(OneRow<T> op) {
  const int64_t result = first_index() / warp_threads;
  const auto lane = static_cast<int>(threadIdx.x % warp_threads);
  const T* weights = op.weights + result * op.weight_stride;
  if (const int term = lane * cache_line_bytes / static_cast<int>(sizeof(T));
      result < op.results && term < op.terms) {
    prefetch(weights + term);
  }
  await_previous_kernel();
  if (result >= op.results) {
    return;
  }
  const float rest =
      load_or<1>(op.bias, result, 0).lanes[0] + load_or<1>(op.addend, result, 0).lanes[0];
  constexpr int stride = warp_threads * N;
  float sum = 0;
  for (int first = lane * N; first < op.terms; first += one_row_packs * stride) {
    Pack<T, N> a[one_row_packs] = {};
    Pack<T, N> b[one_row_packs] = {};
    PB_UNROLL
    for (int k = 0; k < one_row_packs; ++k) {
      if (const int term = first + k * stride; term < op.terms) {
        a[k] = Pack<T, N>::load(op.x + term);
        b[k] = Pack<T, N>::load(weights + term);
      }
    }
    PB_UNROLL
    for (int k = 0; k < one_row_packs; ++k) {
      if (first + k * stride < op.terms) {
        PB_UNROLL
        for (int n = 0; n < N; ++n) {
          sum += static_cast<float>(a[k].lanes[n]) * static_cast<float>(b[k].lanes[n]);
        }
      }
    }
  }
  sum = pb::cuda::warp_sum(sum);
  if (lane == 0) {
    op.y[result] = T(sum + rest);
  }
}

}  // namespace

std::optional<Kernel> make_one_row_kernel(const engine::Matmul& op) {
  const int64_t results = op.y.shape.back();
  const int64_t terms = op.a.shape.back();
  const int64_t weight_stride = op.b.strides().back();
  const int64_t lanes = pack_bytes / pb::size_of(op.y.type);
  if (op.y.count() != results || op.activation || op.y.type != op.a.type ||
      op.a.strides().back() != 1 || op.b.strides()[op.b.shape.size() - 2] != 1 ||
      (terms | weight_stride | op.a.offset | op.b.offset) % lanes != 0 ||
      std::max(terms, results) > INT32_MAX / 2) {
    return std::nullopt;
  }
  const pb::cuda::Grid grid{dim3(ceil_divide(results, one_row_warps)),
                            dim3(one_row_warps * warp_threads)};
  return Kernel{std::string("one row") + (op.bias ? " + bias" : "") + (op.addend ? " + add" : ""),
                [=](const Frame& frame) {
                  with_compute_type(op.y.type, [&]<class T>(T) {
                    queue_kernel(
                        frame.context, one_row_kernel<T, widest_lanes<T>>, grid,
                        OneRow<T>{results, static_cast<int>(terms), weight_stride,
                                  frame.at<T>(op.a), frame.at<T>(op.b), frame.at<T>(op.bias),
                                  frame.at<T>(op.addend), frame.at<T>(op.y)});
                  });
                }};
}

}  // namespace gpu
