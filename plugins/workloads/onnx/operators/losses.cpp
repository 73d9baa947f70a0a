// The losses of a graph, as values like any other.
#include "plugins/workloads/onnx/operators/operands.hpp"

namespace onnx_model {
namespace {

Value negative_log_likelihood(Operation& node, const Value& logs) {
  Builder& builder = node.builder;
  Shape positions = logs.shape;
  positions.erase(positions.begin() + 1);
  require_shape(node.input(1), positions, "its input of labels");
  Shape beside = logs.shape;
  beside[1] = 1;
  Value labels = reshape(cast(node.input(1), Kind::integer), beside);
  Value counted = builder.constant(beside, {1}, Kind::boolean);
  if (node.has("ignore_index")) {
    counted = apply("not_equal", {labels, builder.integers({node.integer("ignore_index")})});
    labels = labels * counted;
  }
  const Value weights = builder.frozen(node.optional_input(2));
  if (weights) {
    require_shape(weights, {logs.shape[1]}, "its input of weights");
  }
  const Value shares =
      weights ? builder.op("gather", {weights, labels}) * counted : cast(counted, Kind::real);
  const Value picked =
      apply("where", {counted, gathered_elements(logs, labels, 1), builder.scalar(0)});
  const Value losses = apply("negate", {picked * shares});
  const std::string reduction = choice_of(node, "reduction", {"mean", "sum", "none"});
  if (reduction == "none") {
    return reshape(losses, positions);
  }
  const Value total = builder.op("reduce_sum", {losses});
  return reduction == "sum" ? total : total / builder.op("reduce_sum", {shares});
}

const Value& class_scores(Operation& node) {
  require_rank(node.input(0), 2, INT64_MAX, "its input");
  return node.input(0);
}

Operators loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss",
       [](Operation& node) { return Values{negative_log_likelihood(node, class_scores(node))}; }},
      {"SoftmaxCrossEntropyLoss",
       [](Operation& node) {
         const Value logs =
             node.builder.op("log_softmax", {class_scores(node)}, pb::Spec().axis(1));
         return Values{negative_log_likelihood(node, logs), logs};
       }},
  };
}

const Registration loss_registration(loss_operators);

}  // namespace
}  // namespace onnx_model
