// Matrix products on the operands as they are stored: by our own product, by oneDNN's matmul
// primitive or, in fp32, by its GEMM.
#include "plugins/backends/cpu/gemm.hpp"
#include "plugins/backends/cpu/onednn.hpp"
#include "plugins/backends/cpu/pipeline.hpp"
#include "plugins/backends/cpu/product.hpp"
#include "plugins/backends/cpu/simd/functions.hpp"
#include "plugins/backends/cpu/simd/multiply.hpp"

namespace cpu {
namespace {

using engine::Matmul;

// With fewer rows, packing the other operand takes about as long as multiplying by it.
constexpr int64_t fewest_own_rows = 32;
// Up to this many rows, a weight is read more slowly than it is multiplied. Tuning would hide that,
// since it repeats one product and so finds the weight in cache.
constexpr int64_t most_rows_bound_by_memory = 4;
// Up to this depth, reading the weights takes as long as making their gradient. Tuning never
// shortens a depth as far as this, so it meets the same candidates.
constexpr int64_t deepest_in_pieces = 256;

ProductShape shape_of(const Matmul& op) {
  const int64_t rows = op.y.shape[op.y.shape.size() - 2];
  const int64_t columns = op.y.shape.back();
  return {op.y.count() / rows / columns, rows, columns, op.a.shape.back(), !op.activation};
}

// One operand's matrices. The stride of an axis of length 1 is made one that its layout allows.
class Matrices {
 public:
  explicit Matrices(const Tensor& tensor)
      : tensor_(tensor),
        batch_(tensor.shape.begin(), tensor.shape.end() - 2),
        strides_(tensor.strides()) {
    const std::optional<engine::MatrixLayout> layout = engine::matrix_layout(tensor);
    if (!layout) {
      throw pb::Error("a matrix of a product is neither row-major nor transposed");
    }
    layout_ = *layout;
    strides_[batch_.size()] = layout_.transposed ? 1 : layout_.leading_stride;
    strides_.back() = layout_.transposed ? layout_.leading_stride : 1;
  }

  [[nodiscard]] Factor factor(const Frame& frame, int64_t matrix) const {
    return {frame.at<float>(tensor_) + engine::offset_of(matrix, batch_, strides_),
            {strides_[batch_.size()], strides_.back()}};
  }
  [[nodiscard]] Matrix matrix(const Frame& frame) const {
    return {frame.at<float>(tensor_), layout_.leading_stride, layout_.transposed};
  }
  // oneDNN broadcasts an axis of length 1. It is empty for strides that oneDNN takes to overlap.
  [[nodiscard]] Descriptor descriptor() const {
    pb::Shape shape = tensor_.shape;
    pb::Shape strides = strides_;
    for (size_t axis = 0; axis < batch_.size(); ++axis) {
      if (strides[axis] == 0 || shape[axis] == 1) {
        shape[axis] = 1;
        strides[axis] = tensor_.span();
      }
    }
    return {shape, type_of(tensor_), strides, true};
  }

 private:
  Tensor tensor_;
  pb::Shape batch_;
  pb::Shape strides_;
  engine::MatrixLayout layout_{};
};

Kernel by_primitive(const Matmul& op) {
  const Descriptor a = Matrices(op.a).descriptor();
  const Descriptor b = Matrices(op.b).descriptor();
  if (!a || !b) {
    throw pb::Unsupported("oneDNN does not take these strides");
  }
  // Some releases of oneDNN 3.13 read such a `b` with the wrong stride.
  if (op.y.shape.size() > 2 && op.a.shape.back() == 1) {
    throw pb::Unsupported("oneDNN is not sound for a batch of outer products");
  }
  for (size_t axis = 0; axis + 2 < op.y.shape.size(); ++axis) {
    if (std::max(a.get_dims()[axis], b.get_dims()[axis]) != op.y.shape[axis]) {
      throw pb::Unsupported("oneDNN cannot repeat both operands of a product");
    }
  }
  Sequence sequence;
  sequence.add(dnnl::matmul::primitive_desc(
                   cpu_engine(), a, b,
                   op.bias ? describe(op.bias.reshaped({1, op.bias.count()})) : Descriptor(),
                   Descriptor(op.y.shape, type_of(op.y), engine::row_major_strides(op.y.shape)),
                   attributes(op.activation)),
               {{DNNL_ARG_SRC, op.a},
                {DNNL_ARG_WEIGHTS, op.b},
                {DNNL_ARG_BIAS, op.bias},
                {DNNL_ARG_DST, op.y}});
  return sequence.finish(op.activation);
}

// The GEMM adds to what the result holds, and the activation is a pass of its own.
Kernel by_gemm(const Matmul& op) {
  const auto run = [op, a = Matrices(op.a), b = Matrices(op.b),
                    shape = shape_of(op)](const Frame& frame) {
    const int64_t columns = shape.columns;
    float* y = frame.at<float>(op.y);
    const float* bias = frame.at<float>(op.bias);
    const float* addend = frame.at<float>(op.addend);
    const auto start_rows = [=](int64_t begin, int64_t end) {
      for (int64_t at = begin * columns; at < end * columns; at += columns) {
        if (bias != nullptr && addend != nullptr) {
          apply({engine::Function::add}, {bias, addend + at}, y + at, columns);
        } else {
          std::copy_n(bias != nullptr ? bias : addend + at, columns, y + at);
        }
      }
    };
    if (bias != nullptr || (addend != nullptr && addend != y)) {
      pb::parallel_ranges(frame.context, shape.rows, grain / columns + 1, start_rows);
    }
    gemm(shape.rows, columns, shape.depth, a.matrix(frame), b.matrix(frame), y, columns,
         bias != nullptr || addend != nullptr);
    if (op.activation) {
      const Operation activation{op.activation.kind, static_cast<float>(op.activation.parameter)};
      pb::parallel_ranges(frame.context, op.y.count(), grain, [=](int64_t begin, int64_t end) {
        apply(activation, {y + begin}, y + begin, end - begin);
      });
    }
  };
  return {"oneDNN sgemm" + suffix_of(op), run};
}

Kernel by_product(const Matmul& op, int32_t threads) {
  const ProductShape shape = shape_of(op);
  const Product product(shape, threads);
  const auto run = [=, a = Matrices(op.a), b = Matrices(op.b)](const Frame& frame) {
    const auto operands_of = [&](int64_t matrix) {
      const int64_t first = matrix * shape.rows * shape.columns;
      return ProductOperands{a.factor(frame, matrix),
                             b.factor(frame, matrix),
                             frame.at<float>(op.y) + first,
                             shape.columns,
                             op.addend ? frame.at<float>(op.addend) + first : nullptr,
                             frame.at<float>(op.bias),
                             op.activation};
    };
    product.run(frame.context, operands_of, frame.workspace<float>());
  };
  return {"matrix product, " + vector_target() + suffix_of(op), run,
          bytes_of(product.scratch_floats())};
}

// The optimizer takes each part of the gradient as soon as it is complete.
Kernel by_product_with_update(const Matmul& op, int32_t threads) {
  ProductShape shape = shape_of(op);
  shape.may_share_depth = false;
  const Product product(shape, threads);
  const int64_t gradient_floats = round_up(op.y.count(), line_floats);
  const uint64_t product_bytes =
      engine::aligned(bytes_of(gradient_floats + product.scratch_floats()));
  const auto run = [=, a = Matrices(op.a), b = Matrices(op.b)](const Frame& frame) {
    auto* gradient = frame.workspace<float>();
    ProductOperands operands{a.factor(frame, 0), b.factor(frame, 0), gradient, shape.columns};
    operands.finish_reads = {frame.at<float>(op.update.master)};
    for (const Tensor& state : op.update.state) {
      operands.finish_reads.push_back(frame.at<float>(state));
    }
    operands.finish = [&](Span rows, Span columns, int32_t thread) {
      const Frame alone = for_optimizer(
          frame, frame.workspace(product_bytes + uint64_t{PB_OPTIMIZER_WORKSPACE_BYTES} * thread));
      for (int64_t row = rows.first; row < rows.end(); ++row) {
        const int64_t first = row * shape.columns + columns.first;
        op.update.apply(alone, first, columns.count, gradient + first);
      }
    };
    product.run(
        frame.context, [&](int64_t /*matrix*/) { return operands; }, gradient + gradient_floats);
  };
  return {"matrix product, " + vector_target() + " + " + op.update.name(), run,
          product_bytes + uint64_t{PB_OPTIMIZER_WORKSPACE_BYTES} * threads};
}

// Our own product on fp32 copies, for the batches of bf16 matrices that oneDNN does not take.
Candidate by_widening(const Matmul& op, int32_t threads) {
  Pipeline pipeline(op.operands());
  const Matmul wide{pipeline.widened(op.a), pipeline.widened(op.b), pipeline.widened(op.bias),
                    pipeline.temporary(op.y.shape, engine::Layout::planar), op.activation};
  return pipeline.around({{"product", [=] { return by_product(wide, threads); }}},
                         {make_kernel(engine::Convert{1, wide.y, op.y})})[0];
}

bool suits_primitive(const Matmul& op) {
  return !op.addend && engine::is_simple_activation(op.activation.kind);
}

// `b` is then a weight, and not the other factor of a weight's gradient.
bool has_plain_rows(const Matmul& op) {
  return op.y.shape.size() == 2 && op.a.strides()[1] == 1;
}

bool has_few_rows(const Matmul& op, int64_t most) {
  return has_plain_rows(op) && op.y.shape[0] <= most;
}

Candidates packing_candidates(const Matmul& op, const Target& target) {
  const Candidate primitive{"primitive",
                            [op] { return translating([&] { return by_primitive(op); }); }};
  if (op.a.type != pb::float32) {
    return {primitive, by_widening(op, target.threads)};
  }
  const Candidate own{"product", [=] { return by_product(op, target.threads); }};
  if (op.y.shape.size() > 2) {
    return {own};
  }
  Candidates found{{"gemm", [op] { return by_gemm(op); }}};
  if (suits_primitive(op)) {
    found.insert(target.has_avx512 ? found.begin() : found.end(), primitive);
  }
  found.insert(op.y.shape[0] >= fewest_own_rows ? found.begin() : found.end(), own);
  return found;
}

Candidates stored_candidates(const Matmul& op, const Target& target) {
  const Candidate streaming{"streaming", [=] { return streaming_product(op, target.threads); }};
  if (op.b.constant && has_few_rows(op, most_rows_bound_by_memory)) {
    return {streaming};
  }
  // A weight that must also stay as it is stored is packed a block at a time, and not held twice.
  const bool packs_once = op.b.replaceable && op.b.type == pb::float32 && has_plain_rows(op);
  const Candidate packed{"packed", [=] { return packed_product(op, target.threads); }};
  // Tuning finds the weight in cache, which would flatter those that do not fetch it ahead.
  if (packs_once && op.y.shape[1] >= line_floats) {
    return {packed};
  }
  Candidates found = packing_candidates(op, target);
  if (packs_once) {
    found.push_back(packed);
  }
  if (has_few_rows(op, fewest_own_rows - 1)) {
    found.insert(op.b.constant ? found.begin() : found.end(), streaming);
  }
  return found;
}

}  // namespace

std::string suffix_of(const Matmul& op) {
  return (op.addend ? " + add" : "") + engine::suffix_of(op.activation);
}

bool accepts(const Matmul& op, const Target& /*target*/) {
  if (op.update) {
    return op.a.type == pb::float32 && op.a.shape.size() == 2 && !op.bias && !op.addend &&
           !op.activation;
  }
  return op.a.type == pb::float32 || suits_primitive(op);
}

Candidates make_candidates(const Matmul& op, const Target& target) {
  if (!op.update) {
    return stored_candidates(op, target);
  }
  Pipeline pipeline(op.operands());
  const Tensor gradient = pipeline.temporary(op.y.shape, engine::Layout::planar);
  Candidates found = pipeline.around(stored_candidates({op.a, op.b, {}, gradient}, target),
                                     {engine::kernel_of(op.update, gradient)});
  if (op.b.shape[0] <= deepest_in_pieces) {
    found.insert(found.begin(), {"pieces", [=] { return updating_product(op, target.threads); }});
  } else {
    found.insert(found.begin(), {"product with update",
                                 [=] { return by_product_with_update(op, target.threads); }});
  }
  return found;
}

}  // namespace cpu
