#include "plugins/backends/ops/endpoints.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "plugins/backends/graph/op.hpp"

namespace engine {
namespace {

Values define_input(Definition& definition) {
  definition.expect_inputs(0);
  const std::string name = definition.text("field");
  const std::vector<pb::Field>& fields = definition.graph.fields;
  const auto field = std::ranges::find(fields, name, &pb::Field::name);
  if (field == fields.end()) {
    std::string known;
    for (const pb::Field& each : fields) {
      known += " '" + each.name + "'";
    }
    throw pb::NotFound("the dataset has no field '" + name + "'; it has" + known);
  }
  constexpr std::array types{pb::uint8,   pb::int32,   pb::int64,  pb::bfloat16,
                             pb::float16, pb::float32, pb::float64};
  if (std::ranges::find(types, field->type) == types.end()) {
    throw pb::Unsupported("the field '" + name + "' is of " + pb::to_string(field->type) +
                          ", which no back end converts");
  }
  Shape shape = field->shape;
  shape.insert(shape.begin(), definition.request.batch_size);
  const bool integers = !is_real(field->type) && field->scale == 1;
  definition.layer = name;
  return definition.add("input", {}, Attributes().set("index", field - fields.begin()),
                        {{shape, integers ? pb::int64 : definition.formats.compute}});
}

Values define_parameter(Definition& definition) {
  definition.expect_inputs(0);
  const std::string& name = definition.layer;
  if (!definition.has("shape") && definition.boolean("shared", false)) {
    const auto found = definition.description.parameters.find(name);
    if (found == definition.description.parameters.end()) {
      throw pb::Error("no earlier layer has a weight of that name");
    }
    return {found->second};
  }
  Weight weight{name, definition.integers("shape"), definition.init("weight", pb::constant(0)),
                definition.boolean("trained", true)};
  if (definition.has("values")) {
    const std::vector<double> values = definition.reals("values");
    weight.values.assign(values.begin(), values.end());
    if (std::ssize(values) != pb::element_count(weight.shape)) {
      throw pb::Error("it has " + std::to_string(values.size()) + " values for the shape " +
                      pb::to_string(weight.shape));
    }
  }
  const Value parameter = definition.parameter(std::move(weight));
  if (definition.boolean("may_be_unused", false)) {
    definition.graph.nodes[parameter.node].attributes.set("may_be_unused", true);
  }
  return {parameter};
}

Values define_minimize(Definition& definition) {
  definition.expect_inputs(1);
  Node& loss = definition.graph.nodes[definition.inputs[0].node];
  if (!loss.is_loss()) {
    throw pb::Error("'" + loss.layer + "' is not a loss; mean_loss makes one of any value");
  }
  const double weight = definition.real("weight", 1, 0, std::numeric_limits<float>::max());
  loss.attributes.set("loss_weight", loss.loss_weight() + weight);
  return {};
}

Values define_output(Definition& definition) {
  definition.expect_inputs(1);
  add_output(definition, definition.text("name"), definition.inputs[0]);
  definition.graph.outputs.back().finite = definition.boolean("finite", true);
  return {};
}

Values define_note(Definition& definition) {
  definition.expect_inputs(0);
  std::vector<std::string>& notes = definition.graph.notes;
  if (std::string text = definition.text("text"); std::ranges::count(notes, text) == 0) {
    notes.push_back(std::move(text));
  }
  return {};
}

// Generation counts its prompt's tokens by itself.
Values define_count_tokens(Definition& definition) {
  definition.expect_inputs(0);
  const int64_t count = definition.positive("count");
  if (!definition.description.generation) {
    definition.graph.sample_tokens = count;
  }
  return {};
}

// Lowering knows these by name, since they bind values to the model's own memory. The input of
// "weight_gradient" is the whole gradient of the weight at its `index`. Any later inputs of
// "output" are only kept from being pruned.
std::vector<Op> endpoint_ops() {
  return {
      {.name = "input", .define = define_input, .needs_kernel = false},
      {.name = "parameter", .define = define_parameter, .needs_kernel = false},
      {.name = "minimize", .define = define_minimize},
      {.name = "output", .define = define_output, .needs_kernel = false},
      {.name = "note", .define = define_note},
      {.name = "count_tokens", .define = define_count_tokens},
      {.name = "weight_gradient", .needs_kernel = false},
  };
}

const Registration endpoints_registration(endpoint_ops);

}  // namespace

void add_output(Definition& definition, const std::string& name, Value value) {
  std::vector<Output>& outputs = definition.graph.outputs;
  if (!definition.description.output_names.insert(name).second) {
    throw pb::Error("two outputs are named '" + name + "'");
  }
  if (definition.graph.producer(value).is_loss()) {
    value = definition.description.predictions.at(value.node);
  }
  definition.layer = name;
  definition.add("output", {value}, Attributes().set("index", outputs.size()), {});
  outputs.push_back({name, definition.shape(value), !is_real(definition.type(value))});
}

}  // namespace engine
