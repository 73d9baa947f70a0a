#include "plugins/workloads/transformers/heads.hpp"

#include "plugins/workloads/transformers/bodies.hpp"
#include "plugins/workloads/transformers/evaluator.hpp"

namespace transformers {
namespace {

pb::Node pooler(Layers& layers, pb::Node normed) {
  const Architecture& model = layers.model;
  const pb::Node first = token_at(layers.g, normed, 0);
  return layers.activate(
      layers.linear(first, model.pooler_width, true, layers.body + "pooler.dense"),
      model.pooler_activation, layers.body + "pooler");
}

// What a classifier of whole samples looks at.
pb::Node summary_of(Layers& layers, pb::Node states, pb::Node input) {
  const Architecture& model = layers.model;
  if (model.family == Family::bert) {
    return pooler(layers, states);
  }
  if (model.family == Family::vit) {
    return final_norm(layers, token_at(layers.g, states, 0));
  }
  pb::Graph& g = layers.g;
  if (!model.padding_token) {
    return final_norm(layers, token_at(g, states, g.shape(states)[1] - 1));
  }
  const pb::Node is_real = g.not_equal(input, g.integer_constant({}, {*model.padding_token}));
  return final_norm(layers, last_real_token(g, states, is_real));
}

pb::Node class_logits(Layers& layers, pb::Node states, pb::Node input) {
  const Architecture& model = layers.model;
  const bool of_samples = model.head == Head::classifier;
  const bool is_score =
      model.family == Family::llama || (model.family == Family::gpt2 && of_samples);
  const std::string name = is_score ? "score" : "classifier";
  const pb::Node x = of_samples ? summary_of(layers, states, input) : final_norm(layers, states);
  return layers.linear(layers.dropout(x, model.dropout.classifier, name), model.classes,
                       model.classifier_bias, name);
}

}  // namespace

std::string output_layer(Family family) {
  return family == Family::bert ? "cls.predictions.decoder" : "lm_head";
}

pb::Node token_at(pb::Graph& g, pb::Node states, int64_t index) {
  const pb::Shape shape = g.shape(states);
  return g.reshape(g.slice(states, 1, index, index + 1), {shape[0], shape[2]});
}

// The position is found one digit of base 256 at a time, because a maximum in bf16 is exact no
// further.
pb::Node last_real_token(pb::Graph& g, pb::Node states, pb::Node is_real) {
  constexpr int64_t base = 256;
  const int64_t batch = g.shape(is_real)[0];
  const int64_t length = g.shape(is_real)[1];
  const auto whole = [&](int64_t value) { return g.integer_constant({}, {value}); };
  int64_t unit = 1;
  while (unit * base < length) {
    unit *= base;
  }
  pb::Node eligible = is_real;
  pb::Node last = whole(0);
  for (; unit > 0; unit /= base) {
    std::vector<double> values;
    for (int64_t position = 0; position < length; ++position) {
      const int64_t digit = position / unit % base;
      values.push_back(static_cast<double>(digit));
    }
    const pb::Node digits = g.constant({length}, values);
    const pb::Node largest =
        g.reduce_max(g.where(eligible, digits, g.scalar(-1)), {1}, pb::Spec().keep_axes());
    eligible = g.logical_and(eligible, g.greater_equal(digits, largest));
    last = g.add(last, g.multiply(g.cast(largest, "integer"), whole(unit)));
  }
  std::vector<int64_t> firsts(static_cast<size_t>(batch));
  for (int64_t row = 0; row < batch; ++row) {
    firsts[row] = row * length;
  }
  const pb::Node rows =
      g.add(g.reshape(g.maximum(last, whole(0)), {batch}), g.integer_constant({batch}, firsts));
  return g.gather(g.reshape(states, {batch * length, -1}), rows, "last_token");
}

pb::Node vocabulary_logits(Layers& layers, pb::Node states) {
  const Architecture& model = layers.model;
  const std::string name = output_layer(model.family);
  pb::Node x = final_norm(layers, states);
  if (model.family == Family::bert) {
    x = layers.linear(x, model.width, true, "cls.predictions.transform.dense");
    x = layers.norm(layers.activate(x, model.activation, "cls.predictions.transform"),
                    "cls.predictions.transform.LayerNorm");
  }
  const std::string owner = model.tied ? layers.body + token_table(model.family) : name;
  std::vector inputs{x, layers.outer_matrix(owner + ".weight", {model.vocabulary, model.width})};
  if (model.family == Family::bert) {
    inputs.push_back(layers.weight(model.tied ? "cls.predictions.bias" : name + ".bias",
                                   {model.vocabulary}, pb::constant(0)));
  }
  return layers.g.op("linear", inputs, name);
}

pb::Node add_head(Layers& layers, pb::Node states, pb::Node input) {
  const Architecture& model = layers.model;
  if (model.head == Head::none) {
    const pb::Node normed = final_norm(layers, states);
    layers.g.output("last_hidden_state", normed);
    if (model.pooler_width > 0) {
      layers.g.output("pooler_output", pooler(layers, normed));
    }
    return normed;
  }
  const pb::Node logits = model.head == Head::language_model ? vocabulary_logits(layers, states)
                                                             : class_logits(layers, states, input);
  layers.g.output("logits", logits);
  return logits;
}

void add_loss(Layers& layers, pb::Node logits, pb::Node target) {
  pb::Graph& g = layers.g;
  const Architecture& model = layers.model;
  const pb::Shape shape = g.shape(logits);
  const pb::Shape given = g.shape(target);
  const bool takes_reals =
      model.problem == Problem::regression || model.problem == Problem::multi_label ||
      (model.problem == Problem::by_target && model.head == Head::classifier && given == shape);
  const pb::Shape wanted(shape.begin(), shape.end() - (takes_reals ? 0 : 1));
  if (given.size() > shape.size() || pb::element_count(given) != pb::element_count(wanted)) {
    const char* unit = model.head == Head::classifier ? "sample" : "token";
    throw pb::Error(
        "'target' is " + pb::to_string(given) + ", but the model needs " + pb::to_string(wanted) +
        ": " +
        (takes_reals ? "a real for each of its outputs" : std::string("a label for each ") + unit));
  }
  target = given == wanted ? target : g.reshape(target, wanted);
  if (!takes_reals) {
    g.minimize(
        g.softmax_cross_entropy(logits, target, pb::Spec("loss").ignored_label(ignored_label)));
  } else if (model.problem == Problem::regression) {
    g.minimize(g.l2_loss(logits, target));
  } else {
    g.minimize(g.sigmoid_cross_entropy(logits, target));
  }
}

}  // namespace transformers
