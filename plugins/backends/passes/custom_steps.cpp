// The steps of a custom layer, and the back end's matrix products that they may call.
#include <algorithm>
#include <array>
#include <bit>
#include <format>

#include "plugins/backends/ops/custom.hpp"
#include "plugins/backends/ops/matmul.hpp"
#include "plugins/backends/passes/lowering.hpp"

namespace engine {
namespace {

// A product's operands are described as starting this far into their buffers, so that no kernel
// counts on more alignment than a layer promises.
constexpr uintptr_t operand_alignment_bytes = 32;

Tensor matrices(BufferId buffer, PbType type, int64_t batch, int64_t rows, int64_t columns,
                bool transposed) {
  Shape shape{rows, columns};
  Shape strides = transposed ? Shape{1, rows} : Shape{columns, 1};
  if (batch > 1) {
    shape.insert(shape.begin(), batch);
    strides.insert(strides.begin(), rows * columns);
  }
  return Tensor{shape, type, Layout::planar, buffer}.viewed(
      shape, strides, static_cast<int64_t>(operand_alignment_bytes) / pb::size_of(type));
}

Kernel first_that_builds(const Candidates& candidates) {
  std::string reasons;
  for (const Candidate& candidate : candidates) {
    try {
      return candidate.build();
    } catch (const pb::Error& error) {
      if (error.status() != PB_UNSUPPORTED) {
        throw;
      }
      reasons += "; '" + candidate.name + "': " + error.what();
    }
  }
  throw pb::Unsupported("the back end has no kernel for one of its products" + reasons);
}

// The kernels of the products in a layer's plan.
class Products {
 public:
  Products(const CustomLayer& layer, Lowering& lowering)
      : count_(std::ssize(layer.products)), workspace_offset_(aligned(layer.workspace_bytes)) {
    const PbType compute = lowering.formats.compute;
    std::vector<PbType> types{compute};
    if (compute == pb::float64) {
      types.push_back(pb::float32);  // the parameters have no copy in fp64
    }
    for (const PbLayerProduct& product : layer.products) {
      for (const PbType a_type : types) {
        for (const PbType b_type : types) {
          build(product, a_type, b_type, lowering);
        }
      }
    }
  }

  // Adds what they need to a kernel of the layer.
  void add_needs(Kernel& kernel) const {
    kernel.cache_bytes = cache_bytes_;
    for (const Built& each : built_) {
      kernel.workspace_bytes =
          std::max(kernel.workspace_bytes, workspace_offset_ + each.kernel.workspace_bytes);
      if (!each.kernel.warning.empty()) {
        kernel.warning = each.kernel.warning;
      }
    }
  }

  void run(const Frame& of_layer, int64_t index, const std::array<PbTensor, 3>& operands) const {
    const Built& product = find(index, operands);
    std::array<void*, 3> addresses{};
    for (size_t i = 0; i < addresses.size(); ++i) {
      const auto address = std::bit_cast<uintptr_t>(operands[i].data);
      if (address == 0 || address % operand_alignment_bytes != 0) {
        throw pb::Error(std::format("the operand {} of product {} {}", "aby"[i], index,
                                    address == 0 ? "is absent" : "is not aligned to 32 bytes"));
      }
      addresses[i] = std::bit_cast<void*>(address - operand_alignment_bytes);
    }
    Frame frame{of_layer.context, of_layer.block,
                static_cast<std::byte*>(of_layer.cache) + product.cache_offset, addresses};
    frame.context.workspace = of_layer.workspace(workspace_offset_);
    frame.context.workspace_bytes = product.kernel.workspace_bytes;
    product.kernel.run(frame);
  }

 private:
  struct Built {
    std::array<PbType, 3> types;  // of a, b and y
    Kernel kernel;
    uint64_t cache_offset;
  };

  void build(const PbLayerProduct& product, PbType a_type, PbType b_type, Lowering& lowering) {
    const auto has = [&product](uint64_t flag) { return (product.flags & flag) != 0; };
    const PbType y_type = has(PB_PRODUCT_FP32_RESULT) ? pb::float32 : lowering.formats.compute;
    const int64_t batch = product.batch;
    const Matmul matmul{
        .a = matrices(0, a_type, batch, product.rows, product.depth, has(PB_PRODUCT_TRANSPOSE_A)),
        .b =
            matrices(1, b_type, batch, product.depth, product.columns, has(PB_PRODUCT_TRANSPOSE_B)),
        .y = matrices(2, y_type, batch, product.rows, product.columns, false)};
    const Call call = matmul.call();
    if (!lowering.device.has_kernel(call, lowering.settings)) {
      throw pb::Unsupported("the back end has no kernel for the op 'matmul'");
    }
    built_.push_back({{a_type, b_type, y_type},
                      first_that_builds(lowering.device.candidates(call, lowering.settings)),
                      cache_bytes_});
    cache_bytes_ += aligned(built_.back().kernel.cache_bytes);
  }

  [[nodiscard]] const Built& find(int64_t index, const std::array<PbTensor, 3>& operands) const {
    if (index < 0 || index >= count_) {
      throw pb::Error(std::format("it asked for product {}, but its plan has {}", index, count_));
    }
    const std::array given{operands[0].type, operands[1].type, operands[2].type};
    const size_t each = built_.size() / count_;
    const std::span variants = std::span(built_).subspan(index * each, each);
    const auto found = std::ranges::find(variants, given, &Built::types);
    if (found == variants.end()) {
      const auto text = [](const std::array<PbType, 3>& types) {
        return std::format("{}, {} and {}", pb::to_string(types[0]), pb::to_string(types[1]),
                           pb::to_string(types[2]));
      };
      throw pb::Error(
          std::format("product {} takes {}, not {}", index, text(variants[0].types), text(given)));
    }
    return *found;
  }

  int64_t count_;
  uint64_t workspace_offset_;  // past the layer's own
  uint64_t cache_bytes_ = 0;
  std::vector<Built> built_;  // equally many for each product
};

// What PbLayerCall::backend points to.
struct ProductCaller {
  const Products& products;
  const Frame& frame;

  static PbStatus matmul(void* self, int64_t product, const PbTensor* a, const PbTensor* b,
                         const PbTensor* y, const PbError* error) {
    return pb::guard(error, [&] {
      const auto& caller = *static_cast<const ProductCaller*>(self);
      caller.products.run(caller.frame, product, {*a, *b, *y});
    });
  }
};

// In the order that ops/custom.hpp gives.
LayerOperands place_operands(Lowering& lowering, const CustomLayer& layer, bool backward) {
  const PbType compute = lowering.formats.compute;
  LayerOperands operands;
  size_t next = 0;
  const auto take_inputs = [&](Tensors& group, size_t count, PbType type) {
    for (size_t i = 0; i < count; ++i) {
      group.push_back(lowering.dense(next++, type));
    }
  };
  for (const LayerInput& input : layer.inputs) {
    take_inputs(operands.inputs, 1, input.type);
  }
  for (size_t i = 0; i < layer.parameter_names.size(); ++i) {
    operands.copies.push_back(
        lowering.dense(next, lowering.formats.is_narrow() ? compute : pb::float32));
    take_inputs(operands.parameters, 1, pb::float32);
  }
  take_inputs(operands.states, layer.state_names.size(), pb::float32);

  const size_t outputs = layer.output_shapes.size();
  operands.outputs.resize(backward ? 0 : outputs);
  operands.output_gradients.resize(backward ? 0 : outputs);
  operands.input_gradients.resize(operands.inputs.size());
  operands.parameter_gradients.resize(operands.parameters.size());
  size_t next_result = 0;
  const auto make_result = [&](Tensor& result) { result = lowering.result(next_result++); };
  if (backward) {
    take_inputs(operands.outputs, outputs, compute);
    operands.saved = lowering.dense(next++, pb::uint8);
    take_inputs(operands.output_gradients, outputs, compute);
    std::ranges::for_each(operands.input_gradients, make_result);
    std::ranges::for_each(operands.parameter_gradients, make_result);
  } else {
    std::ranges::for_each(operands.outputs, make_result);
    make_result(operands.saved);
  }
  return operands;
}

// One list, so that a call only fills in addresses.
Tensors in_one_list(const LayerOperands& operands) {
  Tensors all;
  for (const Tensors& group :
       {operands.inputs, operands.parameters, operands.copies, operands.states, operands.outputs,
        operands.output_gradients, operands.input_gradients, operands.parameter_gradients}) {
    all.insert(all.end(), group.begin(), group.end());
  }
  all.push_back(operands.saved);
  return all;
}

// `views` are those of in_one_list.
void run_call(const LayerCall& subject, const Products& products, const PbTensor* views,
              const Frame& frame) {
  const CustomLayer& layer = *subject.layer;
  const auto take = [&views](size_t count) { return std::exchange(views, views + count); };
  PbLayerCall call{PB_LAYER_CALL_SIZE};
  call.inputs = take(layer.inputs.size());
  call.parameters = take(layer.parameter_names.size());
  call.parameter_copies = take(layer.parameter_names.size());
  call.states = take(layer.state_names.size());
  call.output = take(layer.output_shapes.size());
  call.output_gradient = take(layer.output_shapes.size());
  call.input_gradients = take(layer.inputs.size());
  call.parameter_gradients = take(layer.parameter_names.size());
  call.saved = take(1)->data;
  call.loss = subject.backward && layer.ends_in_loss() ? &frame.block->loss : nullptr;
  call.loss_weight = subject.loss_weight;
  ProductCaller caller{products, frame};
  call.backend = &caller;
  call.matmul = ProductCaller::matmul;
  PbContext context = frame.context;
  context.workspace_bytes = layer.workspace_bytes;
  pb::call(subject.backward ? layer.table.backward : layer.table.forward, layer.self.get(),
           &context, &call);
}

}  // namespace

void lower_custom(Lowering& lowering) {
  const Node& node = lowering.node();
  const CustomLayer& layer = *node.custom;
  const bool backward = node.is("custom_gradient");
  if (!backward && layer.ends_in_loss() && lowering.settings.phase == PB_PHASE_TRAIN) {
    return;
  }
  if ((backward ? layer.table.backward : layer.table.forward) == nullptr) {
    throw pb::Unsupported("layer '" + node.layer + "' has no " +
                          (backward ? "backward" : "forward") + " pass");
  }
  const LayerCall subject{layer.ordinal, node.custom, node.loss_weight(), backward,
                          place_operands(lowering, layer, backward)};
  const Products products(layer, lowering);
  const Tensors all = in_one_list(subject.operands);
  Kernel kernel{.implementation = layer.implementation, .workspace_bytes = layer.workspace_bytes};
  products.add_needs(kernel);
  kernel.run = [=, views = std::vector<PbTensor>(all.size())](const Frame& frame) mutable {
    std::ranges::transform(all, views.begin(), [&](const Tensor& tensor) {
      return PbTensor{frame.at(tensor), frame.context.device,
                      static_cast<int32_t>(tensor.shape.size()), tensor.type, tensor.shape.data()};
    });
    run_call(subject, products, views.data(), frame);
  };
  lowering.emit_kernel(std::move(kernel), all, 2 * node.attributes.real("macs"), subject);
}

}  // namespace engine
