// cuBLASLt is column-major, and sees each of our matrices transposed. So y = a b is asked for as
// y' = b' a', which also puts the bias along the rows, where an epilogue wants it.
//
// One call takes one batch stride for each operand. Batch axes that do not merge into one, as those
// of attention's heads, are computed in several calls, or in one call on dense copies.
//
// The fastest kernels take only rows of whole 16 bytes, which a vocabulary such as GPT-2's 50,257
// does not make. Such a product is also offered on copies that are padded with zeros.
#include "plugins/backends/cuda/cublas/matrix_products.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "plugins/backends/cuda/cublas/matmul.hpp"
#include "plugins/backends/cuda/kernels/kernels.hpp"

namespace gpu {
namespace {

using engine::Candidates;
using engine::Function;

constexpr int64_t most_calls = 64;
constexpr int64_t bias_alignment_bytes = 16;
constexpr int64_t padding_multiple = 8;
constexpr int64_t least_padded_length = 1024;

// Every step of a recipe sees the operands as these buffers, wherever the call has them. The
// zeros are the kernel's cache.
enum Role : engine::BufferId {
  a_role,
  b_role,
  bias_role,
  addend_role,
  y_role,
  workspace_role,
  zeros_role
};

engine::Matmul in_roles(engine::Matmul op) {
  engine::BufferId role = a_role;
  for (Tensor* tensor : {&op.a, &op.b, &op.bias, &op.addend, &op.y}) {
    tensor->buffer = *tensor ? role : -1;
    ++role;
  }
  return op;
}

// The calls that compute a product: where each starts in a, b and y, and what each is.
struct Calls {
  cublas::Product product{};
  std::vector<std::array<int64_t, 3>> offsets;
};

// The first element of each matrix.
Tensor corners_of(const Tensor& matrices) {
  pb::Shape shape = matrices.shape;
  shape.back() = shape[shape.size() - 2] = 1;
  return matrices.viewed(shape, matrices.strides());
}

cublas::Matrices matrices_of(const Tensor& tensor, const engine::Loops& loops, size_t operand,
                             size_t batched) {
  const std::optional<engine::MatrixLayout> layout = engine::matrix_layout(tensor);
  if (!layout) {
    throw pb::Error("an operand of a product is neither row-major nor transposed");
  }
  const size_t rank = tensor.shape.size();
  const int64_t rows = tensor.shape[layout->transposed ? rank - 2 : rank - 1];
  const int64_t columns = tensor.shape[layout->transposed ? rank - 1 : rank - 2];
  const int64_t leading_stride = columns > 1 ? layout->leading_stride : rows;
  int64_t steps = std::gcd(tensor.offset, leading_stride);
  for (size_t loop = 0; loop < loops.lengths.size(); ++loop) {
    steps = std::gcd(steps, loops.lengths[loop] > 1 ? loops.strides[operand][loop] : 0);
  }
  return {tensor.type,
          rows,
          columns,
          leading_stride,
          loops.strides[operand][batched],
          std::gcd(int64_t{engine::alignment_bytes}, steps * pb::size_of(tensor.type)),
          layout->transposed ? CUBLAS_OP_T : CUBLAS_OP_N};
}

// The longest loop over the matrices is cuBLASLt's batch. Nothing if the others take too many
// calls.
std::optional<Calls> calls_for(const engine::Matmul& op) {
  engine::Loops loops = engine::loops_over({corners_of(op.y), corners_of(op.a), corners_of(op.b)});
  const auto batched =
      static_cast<size_t>(std::ranges::max_element(loops.lengths) - loops.lengths.begin());
  const int64_t batch = loops.lengths[batched];
  if (batch > INT32_MAX) {
    throw pb::Unsupported("cuBLASLt takes batches of fewer than 2^31 matrices");
  }
  Calls calls{{matrices_of(op.b, loops, 2, batched), matrices_of(op.a, loops, 1, batched),
               matrices_of(op.y, loops, 0, batched), static_cast<int32_t>(batch)}};
  if (op.addend) {
    int64_t& alignment_bytes = calls.product.d.alignment_bytes;
    alignment_bytes = std::gcd(alignment_bytes, op.addend.offset * pb::size_of(op.addend.type));
  }
  loops.lengths[batched] = 1;
  const int64_t count = pb::element_count(loops.lengths);
  if (count > most_calls) {
    return std::nullopt;
  }
  for (int64_t call = 0; call < count; ++call) {
    const auto in = [&](size_t operand) {
      return engine::offset_of(call, loops.lengths, loops.strides[operand]);
    };
    calls.offsets.push_back({in(1), in(2), in(0)});
  }
  return calls;
}

// How a product is run: cuBLASLt computes `op`, between kernels of our own.
struct Recipe {
  engine::Matmul op;
  std::string suffix;  // of the kernel's name
  std::vector<Kernel> before;
  std::vector<Kernel> after;
  uint64_t temporary_bytes = 0;  // at the start of the workspace
  bool needs_zeros = false;

  Tensor temporary(const pb::Shape& shape, PbType type) {
    Tensor tensor{shape, type, engine::Layout::planar, workspace_role,
                  static_cast<int64_t>(temporary_bytes) / pb::size_of(type)};
    temporary_bytes += engine::aligned(tensor.bytes());
    return tensor;
  }
};

std::string suffix_of_epilogue(const engine::Matmul& op) {
  return (op.bias ? " + bias" : "") + std::string(op.addend ? " + add" : "") +
         suffix_of(op.activation);
}

// Nothing for what cuBLASLt cannot do itself.
std::optional<cublasLtEpilogue_t> epilogue_of(const engine::Matmul& op) {
  if (op.bias && (op.bias.type != op.y.type ||
                  op.bias.offset * pb::size_of(op.bias.type) % bias_alignment_bytes != 0)) {
    return std::nullopt;
  }
  switch (op.activation.kind) {
    case Function::none: return op.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
    case Function::relu: return op.bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    case Function::gelu_tanh: return op.bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    default: return std::nullopt;
  }
}

// y = activation(product + bias + addend), of which `op` has the rest.
Kernel finishing_pass(const engine::Matmul& op, const Tensor& product) {
  if (product.buffer == y_role && !op.addend && is_simple_activation(op.activation.kind) &&
      (!op.bias || epilogue_of({.bias = op.bias, .y = op.y}))) {
    const int64_t columns = op.y.shape.back();
    return {"", [op, rows = op.y.reshaped({op.y.count() / columns, columns})](const Frame& frame) {
              queue_epilogue(frame, rows, op.bias, op.activation);
            }};
  }
  engine::Elementwise pass{{}, {product}, {op.y}};
  for (const Tensor& term : {op.bias.broadcast_to(op.y.shape), op.addend}) {
    if (term) {
      pass.inputs.push_back(term);
    }
  }
  const auto inputs = static_cast<int32_t>(pass.inputs.size());
  int32_t last = 0;
  for (int32_t term = 1; term < inputs; ++term) {
    pass.chain.instructions.push_back({Function::add, false, 0, {last, term, -1}});
    last = inputs + term - 1;
  }
  pass.chain.instructions.push_back(
      {op.activation.kind, false, op.activation.parameter, {last, -1, -1}});
  pass.chain.results = {2 * inputs - 1};
  return make_kernel(pass);
}

Recipe fused(Recipe recipe) {
  recipe.suffix.insert(0, suffix_of_epilogue(recipe.op));
  return recipe;
}

// cuBLASLt takes only the addend, which needs no epilogue.
Recipe unfused(Recipe recipe) {
  engine::Matmul rest = recipe.op;
  rest.addend = {};
  recipe.op.bias = {};
  recipe.op.activation = {};
  recipe.after.push_back(finishing_pass(rest, rest.y));
  recipe.suffix.insert(
      0, suffix_of_epilogue(recipe.op) + ", then" + suffix_of_epilogue(rest).substr(2));
  return recipe;
}

// For a library that has no fp32 result of 16-bit operands.
Recipe widened(Recipe recipe) {
  const engine::Matmul whole = recipe.op;
  recipe.op = {whole.a, whole.b, {}, recipe.temporary(whole.y.shape, whole.a.type)};
  recipe.after.push_back(finishing_pass(whole, recipe.op.y));
  recipe.suffix.insert(0, ", then widened" + suffix_of_epilogue(whole));
  return recipe;
}

// Each copy keeps its matrices the way round that they are, so that it moves whole rows.
Recipe on_dense_copies(Recipe recipe) {
  for (Tensor* operand : {&recipe.op.a, &recipe.op.b}) {
    if (engine::loops_over({corners_of(recipe.op.y), corners_of(*operand)}).lengths.size() == 1) {
      continue;
    }
    std::vector<size_t> order = engine::every_axis(operand->shape.size());
    if (const auto layout = engine::matrix_layout(*operand); layout && layout->transposed) {
      std::swap(order.back(), order[order.size() - 2]);
    }
    const Tensor copy = recipe.temporary(operand->shape, operand->type)
                            .viewed(operand->shape, engine::dense_strides(operand->shape, order));
    recipe.before.push_back(make_kernel(engine::Convert{1, *operand, copy}));
    *operand = copy;
  }
  recipe.suffix = ", on dense copies";
  return recipe;
}

// The matrix, with zeros around it up to this shape.
Tensor padded_copy(Recipe& recipe, const Tensor& matrix, const pb::Shape& shape) {
  if (shape == matrix.shape) {
    return matrix;
  }
  const auto layout = engine::matrix_layout(matrix);
  const pb::Shape strides =
      layout && layout->transposed ? pb::Shape{1, shape[0]} : pb::Shape{shape[1], 1};
  Tensor copy = recipe.temporary(shape, matrix.type).viewed(shape, strides);
  recipe.before.push_back(
      make_kernel(engine::Convert{1, matrix, copy.viewed(matrix.shape, strides)}));
  for (const size_t axis : {0, 1}) {
    pb::Shape margin = shape;
    margin[axis] -= matrix.shape[axis];
    if (margin[axis] > 0) {
      const Tensor zero{{1, 1}, matrix.type, engine::Layout::planar, zeros_role};
      recipe.before.push_back(make_kernel(
          engine::Convert{1, zero.broadcast_to(margin),
                          copy.viewed(margin, strides, matrix.shape[axis] * strides[axis])}));
      recipe.needs_zeros = true;
    }
  }
  return copy;
}

// Pads each long axis along which an operand's rows run. Does nothing if there is none.
Recipe on_padded_copies(Recipe recipe) {
  const engine::Matmul whole = recipe.op;
  const auto a_layout = engine::matrix_layout(whole.a);
  const auto b_layout = engine::matrix_layout(whole.b);
  if (whole.a.type.bits != 16 || whole.y.shape.size() != 2 || !a_layout || !b_layout) {
    return recipe;
  }
  const auto padded = [](int64_t length, bool has_rows) {
    return has_rows && length >= least_padded_length
               ? (length + padding_multiple - 1) / padding_multiple * padding_multiple
               : length;
  };
  const int64_t rows = padded(whole.y.shape[0], a_layout->transposed);
  const int64_t columns = padded(whole.y.shape[1], true);
  const int64_t terms = padded(whole.a.shape[1], !a_layout->transposed || b_layout->transposed);
  recipe.op.a = padded_copy(recipe, whole.a, {rows, terms});
  recipe.op.b = padded_copy(recipe, whole.b, {terms, columns});
  recipe.suffix = ", on padded copies";
  if (whole.y.shape != pb::Shape{rows, columns}) {
    const Tensor product = recipe.temporary({rows, columns}, whole.y.type);
    recipe.op = {recipe.op.a, recipe.op.b, {}, product};
    recipe.after.push_back(finishing_pass(whole, product.viewed(whole.y.shape, {columns, 1})));
    recipe.suffix += suffix_of_epilogue(whole);
  }
  return recipe;
}

void queue_calls(const Frame& frame, const Recipe& recipe, const Calls& calls,
                 cublas::Matmul& matmul, const cublas::Algorithm& algorithm) {
  const engine::Matmul& op = recipe.op;
  const auto at = [&](const Tensor& tensor, int64_t offset) -> void* {
    return tensor ? frame.at<std::byte>(tensor) + offset * pb::size_of(tensor.type) : nullptr;
  };
  void* workspace =
      algorithm.workspace_bytes > 0 ? frame.workspace(recipe.temporary_bytes) : nullptr;
  for (const auto& [in_a, in_b, in_y] : calls.offsets) {
    matmul.queue(algorithm,
                 {at(op.b, in_b), at(op.a, in_a), at(op.bias, 0), at(op.addend, in_y),
                  at(op.y, in_y), workspace},
                 static_cast<cudaStream_t>(frame.context.stream));
  }
}

void offer(cublasLtHandle_t handle, const engine::Matmul& whole, const Recipe& recipe,
           const engine::Settings& settings, Candidates& candidates) {
  const std::optional<cublasLtEpilogue_t> epilogue = epilogue_of(recipe.op);
  const std::optional<Calls> calls = calls_for(recipe.op);
  if (!epilogue || !calls) {
    return;
  }
  const auto matmul =
      std::make_shared<cublas::Matmul>(handle, calls->product, *epilogue, settings.precision);
  const size_t count = calls->offsets.size();
  const std::string suffix =
      recipe.suffix + (count > 1 ? ", in " + std::to_string(count) + " calls" : "");
  for (const cublas::Algorithm& algorithm : matmul->algorithms()) {
    const auto run = [=, calls = *calls](const Frame& frame) {
      const auto buffer_of = [&](const Tensor& tensor) {
        return tensor ? frame.addresses[static_cast<size_t>(tensor.buffer)] : nullptr;
      };
      const std::array addresses{buffer_of(whole.a),
                                 buffer_of(whole.b),
                                 buffer_of(whole.bias),
                                 buffer_of(whole.addend),
                                 buffer_of(whole.y),
                                 frame.workspace(),
                                 frame.cache};
      const Frame own{frame.context, frame.block, frame.cache, addresses};
      for (const Kernel& kernel : recipe.before) {
        kernel.run(own);
      }
      queue_calls(own, recipe, calls, *matmul, algorithm);
      for (const Kernel& kernel : recipe.after) {
        kernel.run(own);
      }
    };
    candidates.push_back(engine::only({"cublaslt " + algorithm.name + suffix, run,
                                       recipe.temporary_bytes + algorithm.workspace_bytes,
                                       recipe.needs_zeros ? engine::alignment_bytes : 0})[0]);
  }
}

}  // namespace

struct MatrixProducts::State {
  Owned<cublasLtHandle_t, cublasLtDestroy> owned;

  // Made on demand, so that a model with no product spends no time or memory on cuBLASLt.
  cublasLtHandle_t handle() {
    if (!owned) {
      cublasLtHandle_t made = nullptr;
      cublas::check(cublasLtCreate(&made), "starting");
      owned.reset(made);
    }
    return owned.get();
  }
};

MatrixProducts::MatrixProducts() : state_(std::make_unique<State>()) {}

MatrixProducts::~MatrixProducts() = default;

std::string MatrixProducts::version() {
  const size_t number = cublasLtGetVersion();
  return std::to_string(number / 10000) + "." + std::to_string(number / 100 % 100) + "." +
         std::to_string(number % 100);
}

bool MatrixProducts::accepts(const engine::Matmul& op) {
  // cuBLASLt's GELU is the form with tanh, whose accuracy it does not state. Any other function
  // would take a pass of its own, and is better left to the chain that follows.
  return !op.update && (is_simple_activation(op.activation.kind) ||
                        (op.activation.kind == Function::gelu_tanh && op.y.type.bits == 16));
}

Candidates MatrixProducts::candidates(const engine::Matmul& op, const engine::Settings& settings) {
  std::vector<Recipe> forms{{in_roles(op)}};
  if (const Recipe copied = on_dense_copies(forms[0]); !copied.before.empty()) {
    forms.push_back(copied);
  }
  Candidates found;
  if (const std::optional<Kernel> kernel = make_one_row_kernel(op)) {
    found = engine::only(*kernel);
  }
  for (const Recipe& form : forms) {
    offer(state_->handle(), op, fused(form), settings, found);
    if (op.bias || op.activation) {
      offer(state_->handle(), op, unfused(form), settings, found);
    }
  }
  if (found.empty() && op.y.type != op.a.type) {
    offer(state_->handle(), op, widened(forms.back()), settings, found);
  }
  if (const Recipe padded = on_padded_copies(forms[0]); padded.needs_zeros) {
    offer(state_->handle(), op, fused(padded), settings, found);
  }
  if (found.empty()) {
    throw pb::Unsupported("cuBLASLt has no algorithm for a product of " +
                          pb::to_string(op.a.shape) + " and " + pb::to_string(op.b.shape) + " in " +
                          pb::to_string(op.a.type));
  }
  return found;
}

}  // namespace gpu
