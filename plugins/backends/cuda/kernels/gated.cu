// y = activation(x), or that times z, as in a transformer's MLP. The operands may be slices of one
// product. A thread takes two packs of 16 bytes, a block apart.
#include "plugins/backends/cuda/kernels/gated.cuh"
#include "plugins/backends/cuda/kernels/view.cuh"

namespace gpu {
namespace {

constexpr int gated_packs = 2;

// Of rows that are dense in y.
struct GatedRows {
  int64_t count;  // of elements
  Divisor length;
  int64_t x_stride;
  int64_t z_stride;
};

template <class T, int N>
__global__ void gated_kernel(GatedRows rows, GatedActivation activation, const T* x, const T* z,
                             T* y) {
  await_previous_kernel();
  const auto place_of = [](int k) {
    return ((int64_t{blockIdx.x} * gated_packs + k) * block_threads + threadIdx.x) * N;
  };
  Pack<T, N> inputs[gated_packs] = {};
  Pack<T, N> factors[gated_packs] = {};
  PB_UNROLL
  for (int k = 0; k < gated_packs; ++k) {
    if (const int64_t at = place_of(k); at < rows.count) {
      const int64_t row = rows.length.wide_quotient(at);
      const int64_t column = at - row * rows.length.value();
      inputs[k] = Pack<T, N>::load(x + row * rows.x_stride + column);
      if (z != nullptr) {
        factors[k] = Pack<T, N>::load(z + row * rows.z_stride + column);
      }
    }
  }
  PB_UNROLL
  for (int k = 0; k < gated_packs; ++k) {
    if (const int64_t at = place_of(k); at < rows.count) {
      Floats<N> values = widen(inputs[k]);
      activation.apply(values);
      if (z != nullptr) {
        multiply(values, widen(factors[k]));
      }
      store(values, y + at);
    }
  }
}

}  // namespace

std::optional<Kernel> make_gated_kernel(const engine::Elementwise& op) {
  const std::vector<engine::Instruction>& steps = op.chain.instructions;
  const auto inputs = static_cast<int32_t>(op.inputs.size());
  if (!is_gated(steps[0].function) || steps[0].gradient || inputs > 2 ||
      std::ssize(steps) != inputs || op.chain.results != std::vector{2 * inputs - 1}) {
    return std::nullopt;
  }
  const int32_t gated = steps[0].arguments[0];
  if (inputs == 2 && (steps[1].function != engine::Function::multiply ||
                      std::min(steps[1].arguments[0], steps[1].arguments[1]) != 1 - gated ||
                      std::max(steps[1].arguments[0], steps[1].arguments[1]) != inputs)) {
    return std::nullopt;
  }
  const Tensor& y = op.results[0];
  const Tensor& x = op.inputs[gated];
  const Tensor z = inputs == 2 ? op.inputs[1 - gated] : Tensor{};
  const engine::Tensors operands{y, x, z ? z : x};
  const engine::Loops loops = engine::loops_over(operands);
  const int64_t lanes = pack_bytes / pb::size_of(y.type);
  const auto row_stride = [&](size_t i) {
    return loops.lengths.size() == 2 ? loops.strides[i][0] : 0;
  };
  for (size_t i = 0; i < operands.size(); ++i) {
    if (loops.lengths.size() > 2 || !is_compute_type(y.type) || operands[i].type != y.type ||
        loops.strides[i].back() != 1 ||
        (operands[i].offset | loops.lengths.back() | row_stride(i)) % lanes != 0) {
      return std::nullopt;
    }
  }
  const GatedRows rows{y.count(), Divisor(loops.lengths.back()), row_stride(1), row_stride(2)};
  const dim3 blocks(ceil_divide(rows.count, lanes * gated_packs * block_threads));
  return Kernel{op.chain.name(), [=, kind = steps[0].function](const Frame& frame) {
                  with_compute_type(y.type, [&]<class T>(T) {
                    queue_kernel(frame.context, gated_kernel<T, widest_lanes<T>>, {blocks}, rows,
                                 GatedActivation{kind}, frame.at<T>(x), frame.at<T>(z),
                                 frame.at<T>(y));
                  });
                }};
}

}  // namespace gpu
