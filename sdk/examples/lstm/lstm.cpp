// A language model: one LSTM cell, unrolled over the tokens, between tied embeddings. `input` holds
// [batch, tokens] integers, and `target` the token that follows each.
#include <plugbench/network.hpp>

namespace {

struct State {
  pb::Node hidden;
  pb::Node memory;
};

// The gates are in PyTorch's order. The first step makes the weights, and the others share them.
State cell(pb::Graph& g, pb::Node from_token, const State& before) {
  const pb::Node from_hidden =
      g.linear(before.hidden, g.shape(from_token).back(), pb::Spec("cell.hidden").shared());
  const std::vector<pb::Node> gates = g.split(g.add(from_token, from_hidden), -1, 4);
  const pb::Node written = g.multiply(g.sigmoid(gates[0]), g.tanh(gates[2]));
  const pb::Node kept = g.multiply(g.sigmoid(gates[1]), before.memory);
  const pb::Node memory = g.add(kept, written);
  return {g.multiply(g.sigmoid(gates[3]), g.tanh(memory)), memory};
}

void describe(pb::Graph& g, const pb::Options& options) {
  const int64_t width = options.integer("width");
  const pb::Node tokens = g.input("input");
  const pb::Shape shape = g.shape(tokens);
  if (shape.size() != 2) {
    throw pb::Error("its input must be [batch, tokens], not " + pb::to_string(shape));
  }
  const pb::Node embedded = g.embedding(tokens, options.integer("classes"), width,
                                        pb::Spec("embed").weights(pb::uniform(0.1)));
  // The tokens' share of the gates needs no state, so one large product serves all steps.
  const pb::Node from_tokens = g.linear(embedded, 4 * width, "cell.input");

  const pb::Node zeros = g.constant({shape[0], 1, width}, {0});
  State state{zeros, zeros};
  std::vector<pb::Node> hidden;
  for (const pb::Node from_token : g.split(from_tokens, 1, shape[1])) {
    state = cell(g, from_token, state);
    hidden.push_back(state.hidden);
  }
  const pb::Node all = g.concat(hidden, pb::Spec("steps").axis(1));
  const pb::Node logits = g.linear(all, g.weight("embed.weight"), "head");
  g.minimize(g.softmax_cross_entropy(logits, g.input("target")));
  g.output("logits", logits);
}

}  // namespace

PB_PLUGIN(
    "lstm", "1.0",
    pb::network<describe>("lstm", "a recurrent language model")
        .option(pb::integer("classes", "the vocabulary; by default the dataset's").at_least(1))
        .option(pb::integer("width", "of the state").at_least(1).defaults_to("256"))
        .usual_input({35}, 10000)
        .defaults("{batch_size: 20, optimizer: {type: adam, learning_rate: 0.001}, "
                  "dataset: {type: synthetic, tokens: true, labelled_axes: 1}}"))
