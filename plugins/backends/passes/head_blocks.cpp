// A language model's logits are far larger than any other value. So its head, its loss and their
// gradients become one node for the backward pass, which then expands into a block of rows at a
// time. Each block is made of ordinary ops, which every device runs and verification can check.
//
// A GPU's fast products need rows of whole 16 bytes, which a vocabulary such as GPT-2's 50,257 does
// not make. The head then gets further classes with weights of zero, which the loss leaves out.
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/matmul.hpp"
#include "plugins/backends/ops/views.hpp"
#include "plugins/backends/passes/rewriter.hpp"

namespace engine {
namespace {

// The inputs of a joined head. Its results are the gradients of the first three.
enum HeadInput : size_t { head_x, head_weight, head_bias, head_labels, head_counted };

// With zeros at the end of one axis, in the compute type.
Value padded(Builder& builder, Value x, size_t axis, int64_t padding) {
  if (!x || padding == 0) {
    return x;
  }
  Shape shape = builder.shape(x);
  shape[axis] += padding;
  return builder.add_one("concat", {x, filled_like(builder, x, axis, padding, 0)},
                         Attributes().set("axis", axis), {shape, builder.formats.compute});
}

Values expand_head(Builder& builder, const Node& node) {
  const Values& inputs = node.inputs;
  const bool transposed = node.attributes.boolean("transposed");
  const std::string& head = node.attributes.text("head");
  const int64_t padding = node.attributes.integer("padding");
  const size_t class_axis = transposed ? 0 : 1;
  builder.layer = head;
  builder.pass = Pass::forward;
  const Value stored = padded(builder, inputs[head_weight], class_axis, padding);
  const Value bias = padded(builder, inputs[head_bias], 0, padding);
  const Value flipped = swap_axes(builder, stored, 0, 1);
  const int64_t rows = builder.shape(inputs[head_labels])[0];
  const Value x = reshape(builder, inputs[head_x], {rows, builder.shape(inputs[head_x]).back()});
  const int64_t blocks = node.attributes.integer("blocks");
  const auto add_to = [&builder](Value& total, Value part) {
    total = total ? apply(builder, Function::add, {total, part}) : part;
  };
  Values dx;
  Value dweight;
  Value dbias;
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t first = block * rows / blocks;
    const int64_t count = (block + 1) * rows / blocks - first;
    builder.layer = head;
    builder.pass = Pass::forward;
    const Value part = slice(builder, x, 0, first, count);
    const Value logits = matmul(builder, part, transposed ? flipped : stored, bias);

    // Without a count of its labels, a loss is the mean over its own rows.
    const double share =
        inputs[head_counted] ? 1 : static_cast<double>(count) / static_cast<double>(rows);
    builder.layer = node.layer;
    const Value dy = builder.add_one(
        "softmax_loss",
        {logits, slice(builder, inputs[head_labels], 0, first, count), inputs[head_counted]},
        Attributes()
            .set("loss_weight", share * node.loss_weight())
            .set("padding", padding)
            .set("ignored_label", node.attributes.integer("ignored_label")),
        builder.graph.type_of(logits));

    builder.layer = head;
    builder.pass = Pass::backward;
    if (bias) {
      add_to(dbias, bias_gradient(builder, dy, 1));
    }
    builder.pass = Pass::backward_data;
    dx.push_back(matmul(builder, dy, transposed ? stored : flipped));
    builder.pass = Pass::backward_weights;
    add_to(dweight, sum_of_outer_products(builder, transposed ? dy : part, transposed ? part : dy,
                                          node.results[head_weight].type));
  }
  builder.pass = Pass::backward_data;
  const auto unpadded = [&](Value gradient, size_t axis) {
    return gradient && padding > 0
               ? slice(builder, gradient, axis, 0, builder.shape(gradient)[axis] - padding)
               : gradient;
  };
  return {reshape(builder, concat(builder, dx, 0), node.results[head_x].shape),
          unpadded(dweight, class_axis), unpadded(dbias, 0)};
}

const Op& joined_head_op() {
  static const Op op{
      .name = "head and loss", .expand = expand_head, .backward = [](Backward& back) {
        for (const HeadInput input : {head_x, head_weight, head_bias}) {
          back.give(input, back.result(static_cast<int32_t>(input)));
        }
      }};
  return op;
}

void join_head(Rewriter& nodes, NodeId id, const Formats& formats, HeadBlocks blocks) {
  constexpr int64_t aligned_classes = 8;
  constexpr int64_t least_padded_classes = 1024;
  const Node& loss = nodes[id];
  if (!loss.is("softmax_loss") || !nodes[loss.inputs[0].node].is("reshape")) {
    return;
  }
  const Graph& graph = nodes.graph;
  const Value logits = nodes[loss.inputs[0].node].inputs[0];
  const Node& head = nodes[logits.node];
  const int64_t rows = loss.results[0].shape[0];
  const int64_t classes = loss.results[0].shape[1];
  const int64_t padding = classes >= least_padded_classes && classes % aligned_classes != 0
                              ? blocks.column_multiple - 1 - (classes - 1) % blocks.column_multiple
                              : 0;
  if ((rows <= blocks.most_rows && padding == 0) || !head.is("matmul") ||
      !nodes.is_read_once(loss.inputs[0]) || !nodes.is_read_once(logits)) {
    return;
  }
  const Shape& matrix = graph.type_of(head.inputs[1]).shape;
  if (matrix.size() != 2 || matrix[1] != classes || classes <= matrix[0]) {
    return;
  }
  const bool transposed = graph.producer(head.inputs[1]).is("transpose");
  const Value weight = transposed ? graph.producer(head.inputs[1]).inputs[0] : head.inputs[1];
  const ValueType& stored = graph.type_of(weight);
  Node joined = loss;
  joined.op = &joined_head_op();
  joined.attributes.set("transposed", transposed)
      .set("head", head.layer)
      .set("padding", padding)
      .set("blocks", (rows - 1) / blocks.most_rows + 1);
  joined.inputs = {head.inputs[0], weight, head.inputs[2], loss.inputs[1], loss.inputs[2]};
  joined.results = {{graph.type_of(head.inputs[0]).shape, formats.compute},
                    {stored.shape, stored.type == pb::float32 ? pb::float32 : formats.compute},
                    {{classes}, pb::float32}};
  nodes.replace(id, std::move(joined));
}

}  // namespace

Graph add_backward_in_blocks(Graph graph, const Formats& formats, HeadBlocks blocks) {
  const HasKernel never_asked;
  Rewriter nodes(graph, never_asked);
  for (NodeId id = 0; id < nodes.size(); ++id) {
    join_head(nodes, id, formats, blocks);
  }
  return expand_nodes(add_backward(std::move(graph), formats), formats,
                      [](const Graph&, const Node& node) { return node.op == &joined_head_op(); });
}

}  // namespace engine
