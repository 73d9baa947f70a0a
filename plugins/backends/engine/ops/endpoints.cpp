// Where a graph meets the dataset and the runner: input, minimize and output.
#include <algorithm>
#include <array>
#include <limits>

#include "plugins/backends/engine/ops/ops.hpp"

namespace engine {

void define_input(Definition& definition) {
  definition.expect_inputs(0);
  const std::string name = definition.text("field");
  const std::vector<pb::Field>& fields = definition.graph.fields;
  const auto field = std::ranges::find(fields, name, &pb::Field::name);
  if (field == fields.end()) {
    std::string known;
    for (const pb::Field& each : fields) {
      known += " '" + each.name + "'";
    }
    throw pb::Error("the dataset has no field '" + name + "'; it has" + known);
  }
  constexpr std::array types{pb::uint8,   pb::int32,   pb::int64,  pb::bfloat16,
                             pb::float16, pb::float32, pb::float64};
  if (std::ranges::find(types, field->type) == types.end()) {
    throw pb::Unsupported("the field '" + name + "' is of " + pb::to_string(field->type) +
                          ", which no back end converts");
  }
  const auto index = static_cast<size_t>(field - fields.begin());
  Node& added = definition.node;
  added.name = name;
  added.field = index;
  added.shape = field->shape;
  added.shape.insert(added.shape.begin(), definition.request.batch_size);
  added.lower = [index](Lowering& lowering, const Node& node) {
    lowering.set_value(node, lowering.shared().fields[index]);
  };
}

void define_minimize(Definition& definition) {
  definition.expect_inputs(1);
  Node& loss = definition.graph.nodes[definition.node.inputs[0]];
  if (!loss.prediction) {
    throw pb::Error("'" + loss.name + "' is not a loss");
  }
  loss.loss_weight += definition.real("weight", 1, 0, std::numeric_limits<float>::max());
}

void define_output(Definition& definition) {
  definition.expect_inputs(1);
  const Node& source = definition.graph.nodes[definition.node.inputs[0]];
  const std::string name = definition.text("name");
  std::vector<Output>& outputs = definition.graph.outputs;
  if (std::ranges::find(outputs, name, &Output::name) != outputs.end()) {
    throw pb::Error("two outputs are named '" + name + "'");
  }
  outputs.push_back({name, source.prediction.value_or(source.id)});
}

}  // namespace engine
