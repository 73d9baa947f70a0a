#include "plugins/workloads/transformers/layers.hpp"

#include <cmath>

namespace transformers {
namespace {

// The library's name, and the op. Those with no op are composed in `activate`.
constexpr std::array<std::pair<const char*, const char*>, 20> activations{{
    {"gelu", "gelu"},
    {"gelu_10", ""},
    {"gelu_accurate", "gelu_tanh"},
    {"gelu_fast", "gelu_tanh"},
    {"gelu_new", "gelu_tanh"},
    {"gelu_python", "gelu"},
    {"gelu_python_tanh", "gelu_tanh"},
    {"gelu_pytorch_tanh", "gelu_tanh"},
    {"hardswish", "hard_swish"},
    {"leaky_relu", "leaky_relu"},
    {"linear", ""},
    {"mish", "mish"},
    {"quick_gelu", ""},
    {"relu", "relu"},
    {"relu2", ""},
    {"relu6", "relu6"},
    {"sigmoid", "sigmoid"},
    {"silu", "silu"},
    {"swish", "silu"},
    {"tanh", "tanh"},
}};

}  // namespace

std::vector<std::string> activation_names() {
  std::vector<std::string> names;
  names.reserve(activations.size());
  for (const auto& [name, op] : activations) {
    names.emplace_back(name);
  }
  return names;
}

Layers::Layers(pb::Graph& graph, const Architecture& architecture, bool training,
               std::string storage)
    : g(graph),
      model(architecture),
      body(architecture.head == Head::none ? "" : body_prefix(architecture.family)),
      training_(training),
      storage_(std::move(storage)) {}

pb::Node Layers::parameter(const pb::Shape& shape, pb::Spec spec, const std::string& storage) {
  const bool is_new = weights_.emplace(spec.name(), shape).second;
  return is_new ? g.parameter(shape, storage.empty() ? spec : spec.storage(storage))
                : g.weight(spec.name());
}

pb::Node Layers::weight(const std::string& name, const pb::Shape& shape, pb::Init init) {
  return parameter(shape, pb::Spec(name).weights(init), "");
}

pb::Node Layers::matrix(const std::string& name, const pb::Shape& shape, double sigma) {
  return parameter(shape, pb::Spec(name).weights(pb::normal(sigma)), storage_);
}

pb::Node Layers::outer_matrix(const std::string& name, const pb::Shape& shape) {
  return parameter(shape, pb::Spec(name).weights(pb::normal(model.weight_sigma)),
                   storage_ == "int4" ? "int8" : storage_);
}

pb::Node Layers::weight(const std::string& name, const pb::Shape& shape) {
  return weight(name, shape, pb::normal(model.weight_sigma));
}

pb::Node Layers::linear(pb::Node x, int64_t outputs, bool has_bias, const std::string& name) {
  std::vector inputs{x, matrix(name + ".weight", {outputs, g.shape(x).back()}, model.weight_sigma)};
  if (has_bias) {
    inputs.push_back(weight(name + ".bias", {outputs}, pb::constant(0)));
  }
  return g.op("linear", inputs, name);
}

pb::Node Layers::lookup(pb::Node indices, int64_t rows, const std::string& name) {
  return g.op("embedding", {indices, weight(name + ".weight", {rows, model.width})}, name);
}

pb::Node Layers::embed_tokens(pb::Node tokens, const std::string& name) {
  pb::Node x;
  try {
    x = g.op("embedding", {tokens, outer_matrix(name + ".weight", {model.vocabulary, model.width})},
             name);
  } catch (const pb::Error& error) {
    throw pb::Error("'input' must hold tokens, which are integers below the vocabulary of " +
                        std::to_string(model.vocabulary) + " (" + error.what() + ")",
                    error.status());
  }
  // In the library, GPT-2 alone trains that row as any other.
  if (!training_ || !model.padding_token || model.family == Family::gpt2) {
    return x;
  }
  const int64_t row = *model.padding_token + (*model.padding_token < 0 ? model.vocabulary : 0);
  pb::Shape shape = g.shape(tokens);
  shape.push_back(1);
  const pb::Node is_padding =
      g.equal(g.reshape(tokens, shape), g.integer_constant({}, {row}), name + ".is_padding");
  return g.where(is_padding, g.stop_gradient(x), x, name + ".padding");
}

pb::Node Layers::norm(pb::Node x, const std::string& name) {
  const pb::Spec spec = pb::Spec(name).epsilon(model.epsilon);
  const pb::Node scale = weight(name + ".weight", {model.width}, pb::constant(1));
  if (model.family == Family::llama) {
    return g.op("rms_norm", {x, scale}, spec);
  }
  return g.op("layer_norm", {x, scale, weight(name + ".bias", {model.width}, pb::constant(0))},
              spec);
}

pb::Node Layers::activate(pb::Node x, const std::string& activation, const std::string& layer) {
  const std::string name = layer + ".act";
  for (const auto& [known, op] : activations) {
    if (known == activation && *op != '\0') {
      return g.op(op, {x}, name);
    }
  }
  if (activation == "gelu_10") {
    return g.op("clip", {g.op("gelu", {x}, name + ".gelu")},
                pb::Spec(name).set("minimum", -10.0).set("maximum", 10.0));
  }
  if (activation == "quick_gelu") {
    const pb::Node scaled = g.multiply(x, g.scalar(1.702), name + ".scale");
    return g.multiply(x, g.op("sigmoid", {scaled}, name + ".sigmoid"), name);
  }
  return activation == "relu2" ? g.multiply(x, g.op("relu", {x}, name + ".relu"), name) : x;
}

pb::Node Layers::dropout(pb::Node x, double rate, const std::string& name) {
  return training_ ? g.dropout(x, rate, name + ".dropout") : x;
}

pb::Node Layers::residual(pb::Node x, pb::Node branch, const std::string& name) {
  return g.add(dropout(branch, model.dropout.residual, name), x, name + ".add");
}

pb::Node Layers::split_heads(pb::Node x, const std::string& name) {
  const pb::Shape shape = g.shape(x);
  return g.transpose(g.reshape(x, {shape[0], shape[1], -1, model.head_width}, name + ".split"),
                     {0, 2, 1, 3}, name + ".heads");
}

Projections Layers::project(pb::Node x, const std::string& prefix,
                            const std::array<const char*, 3>& names) {
  const auto into = [&](int64_t heads, const char* name) {
    return split_heads(linear(x, heads * model.head_width, model.qkv_bias, prefix + name),
                       prefix + name);
  };
  return {into(model.heads, names[0]), into(model.key_heads, names[1]),
          into(model.key_heads, names[2])};
}

pb::Node Layers::attend(const Projections& heads, std::optional<pb::Node> mask, int64_t layer,
                        const std::string& name) {
  double scale =
      model.scales_by_head_width ? 1 / std::sqrt(static_cast<double>(model.head_width)) : 1;
  scale /= model.scales_by_depth ? static_cast<double>(layer + 1) : 1;
  pb::Spec spec = pb::Spec(name).set("causal", model.causal).set("scale", scale);
  if (training_ && model.dropout.attention > 0) {
    spec.dropout(model.dropout.attention);
  }
  const pb::Node y = mask ? g.attention(heads.queries, heads.keys, heads.values, *mask, spec)
                          : g.attention(heads.queries, heads.keys, heads.values, spec);
  const pb::Shape shape = g.shape(y);
  return g.reshape(g.transpose(y, {0, 2, 1, 3}, name + ".tokens"), {shape[0], shape[2], -1},
                   name + ".join");
}

}  // namespace transformers
