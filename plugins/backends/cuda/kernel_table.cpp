#include "plugins/backends/cuda/kernel_table.hpp"

#include <algorithm>
#include <map>

#include "plugins/backends/cuda/cublas/pointwise_convolutions.hpp"
#include "plugins/backends/cuda/kernels/attention.hpp"
#include "plugins/backends/cuda/kernels/kernels.hpp"

namespace gpu {
namespace {

using engine::Call;

// An op with no overload here has no fusions, or takes them all.
template <class Op>
bool accepts(const Op& /*op*/) {
  return true;
}

bool accepts(const engine::ConvForward& op) {
  return is_simple_activation(op.activation.kind) && !op.pool && (!op.addend || as_product(op));
}

bool accepts(const engine::ConvBackwardData& op) {
  return !op.epilogue.activation && !op.epilogue.pool && (!op.addend || as_product(op));
}

bool accepts(const engine::ConvBackwardWeights& op) {
  return !op.epilogue.activation && !op.epilogue.pool && !op.dbias;
}

bool accepts(const engine::ActivationBackward& op) {
  return has_kernel_for(op);
}

bool accepts(const engine::StoredMatmul& op) {
  return has_kernel_for(op);
}

bool accepts(const engine::Matmul& op) {
  return MatrixProducts::accepts(op);
}

// With an epilogue, one thread takes a result's gradient back to all of the inputs around it.
bool accepts(const engine::MaxPoolBackward& op) {
  constexpr int64_t most_inputs = 64;
  return (!op.activation && !op.dbias) ||
         (is_simple_activation(op.activation.kind) &&
          std::ranges::equal(op.window.size, op.window.stride, std::less_equal<>()) &&
          pb::element_count(op.window.stride) <= most_inputs);
}

bool accepts(const engine::BatchNormForward& op) {
  return is_simple_activation(op.activation.kind);
}

bool accepts(const engine::BatchNormBackward& op) {
  return !op.activation || op.activation.kind == engine::Function::relu ||
         op.activation.kind == engine::Function::relu6;
}

struct Entry {
  bool (*accepts)(const Call&, const engine::Settings&, Libraries&);
  engine::Candidates (*candidates)(const Call&, const engine::Settings&, Libraries&);
};

template <class Op>
bool accepts_call(const Call& call, const engine::Settings& /*settings*/,
                  Libraries& /*libraries*/) {
  return accepts(Op::of(call));
}

template <class Op>
Entry own() {
  return {accepts_call<Op>,
          [](const Call& call, const engine::Settings& /*settings*/, Libraries& /*libraries*/) {
            return engine::only(make_kernel(Op::of(call)));
          }};
}

template <class Op, auto Library>
Entry through() {
  return {accepts_call<Op>,
          [](const Call& call, const engine::Settings& settings, Libraries& libraries) {
            return (libraries.*Library).candidates(Op::of(call), settings);
          }};
}

template <class Op>
Entry convolution() {
  return {accepts_call<Op>,
          [](const Call& call, const engine::Settings& settings, Libraries& libraries) {
            const Op op = Op::of(call);
            const std::optional<engine::Matmul> product = as_product(op);
            engine::Candidates found;
            if (!product || !product->addend) {
              found = libraries.convolutions.candidates(op, settings);
            }
            if (product) {
              std::ranges::move(libraries.products.candidates(*product, settings),
                                std::back_inserter(found));
            }
            return found;
          }};
}

Entry attention() {
  return {[](const Call& call, const engine::Settings& settings, Libraries& libraries) {
            const auto op = engine::Attention::of(call);
            return is_decoding(op) || libraries.attention.has_plan(op, settings);
          },
          [](const Call& call, const engine::Settings& settings, Libraries& libraries) {
            const auto op = engine::Attention::of(call);
            return is_decoding(op) ? engine::only(make_decoding_kernel(op))
                                   : libraries.attention.candidates(op, settings);
          }};
}

Entry attention_gradient() {
  return {[](const Call& call, const engine::Settings& settings, Libraries& libraries) {
            // cuDNN adds up the queries' gradient with atomics.
            return !settings.deterministic &&
                   libraries.attention.has_plan(engine::AttentionBackward::of(call), settings);
          },
          through<engine::AttentionBackward, &Libraries::attention>().candidates};
}

const std::map<std::string, Entry>& kernel_table() {
  static const std::map<std::string, Entry> table{
      {"conv", convolution<engine::ConvForward>()},
      {"conv_data_gradient", convolution<engine::ConvBackwardData>()},
      {"conv_weight_gradient", convolution<engine::ConvBackwardWeights>()},
      {"matmul", through<engine::Matmul, &Libraries::products>()},
      {"attention", attention()},
      {"attention_gradient", attention_gradient()},
      {"resample", own<engine::Resample>()},
      {"rotary", own<engine::Rotary>()},
      {"write_slice", own<engine::WriteSlice>()},
      {"argmax", own<engine::Argmax>()},
      {"top_k", own<engine::TopK>()},
      {"cumulative_sum", own<engine::CumulativeSum>()},
      {"convert", own<engine::Convert>()},
      {"function", own<engine::Elementwise>()},
      {"chain", own<engine::Elementwise>()},
      {"activation_gradient", own<engine::ActivationBackward>()},
      {"max_pool", own<engine::MaxPoolForward>()},
      {"max_pool_gradient", own<engine::MaxPoolBackward>()},
      {"average_pool", own<engine::AveragePoolForward>()},
      {"average_pool_gradient", own<engine::AveragePoolBackward>()},
      {"batch_norm", own<engine::BatchNormForward>()},
      {"batch_norm_gradient", own<engine::BatchNormBackward>()},
      {"dropout", own<engine::Dropout>()},
      {"gather", own<engine::Gather>()},
      {"stored_gather", own<engine::StoredGather>()},
      {"stored_matmul", own<engine::StoredMatmul>()},
      {"scatter", own<engine::Scatter>()},
      {"scatter_add", own<engine::ScatterAdd>()},
      {"reduce", own<engine::Reduce>()},
      {"normalize", own<engine::Normalize>()},
      {"normalize_gradient", own<engine::NormalizeBackward>()},
      {"softmax", own<engine::Softmax>()},
      {"softmax_gradient", own<engine::SoftmaxBackward>()},
      {"softmax_loss", own<engine::SoftmaxLoss>()},
      {"element_loss", own<engine::ElementLoss>()},
      {"check_finite", own<engine::CheckFinite>()},
      {"adjust_loss_scale", own<engine::AdjustLossScale>()},
      {"add_squares", own<engine::AddSquares>()},
      {"clip_gradients", own<engine::ClipGradients>()}};
  return table;
}

}  // namespace

bool has_kernel(const Call& call, const engine::Settings& settings, Libraries& libraries) {
  const auto entry = kernel_table().find(call.name());
  return entry != kernel_table().end() && entry->second.accepts(call, settings, libraries);
}

engine::Candidates candidates_of(const Call& call, const engine::Settings& settings,
                                 Libraries& libraries) {
  if (!has_kernel(call, settings, libraries)) {
    throw pb::Unsupported("the GPU has no kernel for " + call.signature());
  }
  return kernel_table().at(call.name()).candidates(call, settings, libraries);
}

}  // namespace gpu
