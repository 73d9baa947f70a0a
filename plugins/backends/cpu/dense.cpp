// Dense layers. Each pass is one matrix product on the weights as they are stored, by oneDNN's
// matmul primitive or, in fp32, by its GEMM.
#include <algorithm>

#include "plugins/backends/cpu/chain.hpp"
#include "plugins/backends/cpu/gemm.hpp"
#include "plugins/backends/cpu/onednn.hpp"

namespace cpu {
namespace {

struct Factor {
  Tensor tensor;
  bool transposed = false;

  [[nodiscard]] int64_t rows() const { return tensor.shape[transposed ? 1 : 0]; }
  [[nodiscard]] Descriptor descriptor() const {
    return transposed ? describe(tensor).permute_axes({1, 0}) : describe(tensor);
  }
  [[nodiscard]] Matrix matrix(const Frame& frame) const {
    return {frame.at<float>(tensor), tensor.shape[1], transposed};
  }
};

// result = activation(left right + bias)
struct Product {
  Factor left;
  Factor right;
  Tensor result;
  Tensor bias;
  engine::Activation activation;
};

Kernel by_primitive(const Product& product) {
  const Tensor& bias = product.bias;
  Sequence sequence;
  sequence.add(dnnl::matmul::primitive_desc(
                   cpu_engine(), product.left.descriptor(), product.right.descriptor(),
                   bias ? describe(bias.reshaped({1, bias.count()})) : Descriptor(),
                   describe(product.result), attributes(product.activation)),
               {{DNNL_ARG_SRC, product.left.tensor},
                {DNNL_ARG_WEIGHTS, product.right.tensor},
                {DNNL_ARG_BIAS, bias},
                {DNNL_ARG_DST, product.result}});
  return sequence.finish(product.activation);
}

Kernel by_gemm(const Product& product) {
  Sequence sequence;
  sequence.add_activation(product.activation, product.result, product.result);
  Kernel kernel = sequence.finish();
  kernel.implementation = "oneDNN sgemm" + engine::suffix_of(product.activation);
  kernel.run = [product, activate = kernel.run](const Frame& frame) {
    const int64_t rows = product.result.shape[0];
    const int64_t columns = product.result.shape[1];
    float* result = frame.at<float>(product.result);
    const float* bias = frame.at<float>(product.bias);
    if (bias != nullptr) {
      pb::parallel_ranges(frame.context, rows, grain / columns + 1,
                          [=](int64_t begin, int64_t end) {
                            for (int64_t row = begin; row < end; ++row) {
                              std::copy_n(bias, columns, result + row * columns);
                            }
                          });
    }
    gemm(rows, columns, product.right.rows(), product.left.matrix(frame),
         product.right.matrix(frame), result, columns, bias != nullptr);
    activate(frame);
  };
  return kernel;
}

Candidates candidates_for(const Product& product, const Target& target) {
  const auto built_by = [product](Kernel (*build)(const Product&)) {
    return [=] { return translating([&] { return build(product); }); };
  };
  Candidates found{{"primitive", built_by(by_primitive)}};
  if (product.left.tensor.type == pb::float32) {
    found.insert(target.has_avx512 ? found.end() : found.begin(), {"gemm", built_by(by_gemm)});
  }
  return found;
}

// Our own kernels are for batches at which reading the weights takes as long as multiplying.
Candidates with_own(Candidates found, const Tensor& samples, const Candidate& own) {
  constexpr int64_t largest_batch = 256;
  if (samples.type == pb::float32 && samples.shape[0] <= largest_batch) {
    found.insert(found.begin(), own);
  }
  return found;
}

}  // namespace

Candidates make_candidates(const engine::DenseForward& op, const Target& target) {
  return candidates_for({{op.x}, {op.w, true}, op.y, op.bias, op.activation}, target);
}

Candidates make_candidates(const engine::DenseBackwardData& op, const Target& target) {
  return candidates_for({{op.dy}, {op.w}, op.dx}, target);
}

Candidates make_candidates(const engine::DenseBackwardWeights& op, const Target& target) {
  if (!op.update) {
    return candidates_for({{op.dy, true}, {op.x}, op.dw}, target);
  }
  Chain chain(op.operands());
  const Tensor dw = chain.temporary(op.update.master.shape, engine::Layout::planar);
  return with_own(chain.around(candidates_for({{op.dy, true}, {op.x}, dw}, target),
                               {engine::kernel_of(op.update, dw)}),
                  op.x, {"pieces", [=] { return updating_weight_gradient(op, target.threads); }});
}

}  // namespace cpu
