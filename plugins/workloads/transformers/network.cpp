#include "plugins/workloads/transformers/network.hpp"

#include <numeric>

#include "plugins/workloads/transformers/bodies.hpp"
#include "plugins/workloads/transformers/heads.hpp"
#include "plugins/workloads/transformers/rope.hpp"

namespace transformers {
namespace {

constexpr int64_t usual_length = 128;

std::string storage_in(const pb::Options& options) {
  return options.has("storage") ? options.text("storage") : "";
}

void check_phase(const Architecture& model, const pb::Options& options, int32_t phase) {
  check_sizes(model);
  if (phase == PB_PHASE_TRAIN && options.has("storage")) {
    throw pb::Error("'storage: " + storage_in(options) +
                    "' cannot go with 'phase: train', which updates weights in fp32; use 'phase: "
                    "infer' or 'generate', or leave model.storage out");
  }
  if (phase == PB_PHASE_TRAIN && model.head == Head::none) {
    throw pb::Error(
        "a base model has no head, and so no loss to train on; use 'phase: infer', or give it a "
        "head with model.head and model.weights=random");
  }
  if (phase == PB_PHASE_GENERATE && !model.can_generate()) {
    throw pb::Unsupported("only a causal language model can generate; use 'phase: infer'");
  }
}

int64_t new_tokens_in(const pb::Options& options, int32_t phase) {
  return phase == PB_PHASE_GENERATE ? options.integer("new_tokens") : 0;
}

void check_length(const Architecture& model, int64_t tokens, int64_t new_tokens) {
  if (tokens + new_tokens <= model.positions) {
    return;
  }
  const std::string limit = " longer than the model's " + std::to_string(model.positions) +
                            " positions (" + model.positions_key + "); lower ";
  throw pb::Error(
      new_tokens == 0
          ? "a sequence of " + std::to_string(tokens) + " tokens is" + limit + "sequence_length"
          : "a prompt of " + std::to_string(tokens) + " and " + std::to_string(new_tokens) +
                " new tokens make a sequence" + limit + "model.new_tokens or sequence_length");
}

std::optional<pb::Node> optional_input(pb::Graph& g, const std::string& field) {
  try {
    return g.input(field);
  } catch (const pb::Error& error) {
    if (error.status() != PB_NOT_FOUND) {
      throw;
    }
    return std::nullopt;
  }
}

std::optional<pb::Node> input_like(pb::Graph& g, const std::string& field, const pb::Shape& shape) {
  const std::optional<pb::Node> found = optional_input(g, field);
  if (found && g.shape(*found) != shape) {
    throw pb::Error("'" + field + "' is " + pb::to_string(g.shape(*found)) + ", but 'input' is " +
                    pb::to_string(shape));
  }
  return found;
}

// The library would read these, so leaving them out would give other logits without a word.
void refuse_unread_fields(pb::Graph& g, Family family, bool generates) {
  if (optional_input(g, "position_ids")) {
    throw pb::Error(
        "the dataset has 'position_ids', but the model numbers the positions itself; take that "
        "tensor out of the file");
  }
  if ((family == Family::gpt2 || (family == Family::bert && generates)) &&
      optional_input(g, "token_type_ids")) {
    throw pb::Error(
        "the dataset has 'token_type_ids', which only BERT reads, and not in generation; take that "
        "tensor out of the file");
  }
}

void generate(Layers& layers, Text text, std::optional<pb::Node> mask, int64_t new_tokens) {
  pb::Graph& g = layers.g;
  g.generate(text.tokens, mask, new_tokens, [&](pb::Node latest, pb::Node positions) {
    text.tokens = latest;
    text.positions = positions;
    const pb::Node states = text_body(layers, text);
    const int64_t length = g.shape(states)[1];
    // A prompt that is padded on the right goes on from its last token, not from the padding.
    return vocabulary_logits(layers, mask && length > 1
                                         ? last_real_token(g, states, g.cast(*mask, "boolean"))
                                         : token_at(g, states, length - 1));
  });
}

// Null in generation, which has no head to add.
std::optional<pb::Node> read_text(Layers& layers, pb::Node tokens, int64_t new_tokens) {
  pb::Graph& g = layers.g;
  const Architecture& model = layers.model;
  const pb::Shape shape = g.shape(tokens);
  if (shape.size() != 2) {
    throw pb::Error("a text model reads 'input' as int64 tokens of [batch, tokens], but it is " +
                    pb::to_string(shape));
  }
  check_length(model, shape[1], new_tokens);
  refuse_unread_fields(g, model.family, new_tokens > 0);
  g.count_tokens(shape[1]);
  Text text;
  text.tokens = tokens;
  if (model.family == Family::llama) {
    const pb::Shape table{shape[1] + new_tokens, model.head_width / 2};
    RopeTables tables = rope_tables(model.rope, model.head_width, table[0]);
    text.cosines = g.constant(table, std::move(tables.cosines));
    text.sines = g.constant(table, std::move(tables.sines));
  }
  const std::optional<pb::Node> mask = input_like(g, "attention_mask", shape);
  if (new_tokens > 0) {
    generate(layers, text, mask, new_tokens);
    return std::nullopt;
  }
  std::vector<int64_t> positions(static_cast<size_t>(shape[1]));
  std::iota(positions.begin(), positions.end(), 0);
  text.positions = g.integer_constant({1, shape[1]}, positions);
  if (mask) {
    text.mask = g.reshape(g.cast(*mask, "boolean"), {shape[0], 1, 1, shape[1]});
  }
  if (model.family == Family::bert) {
    text.types = input_like(g, "token_type_ids", shape);
  }
  return text_body(layers, text);
}

pb::Node read_pictures(Layers& layers, pb::Node pixels,
                       const std::optional<Normalization>& normalization) {
  pb::Graph& g = layers.g;
  const Architecture& model = layers.model;
  const pb::Shape shape = g.shape(pixels);
  if (const pb::Shape wanted{shape[0], model.channels, model.image[0], model.image[1]};
      shape != wanted) {
    throw pb::Error("'input' is " + pb::to_string(shape) + ", but the model's image_size and " +
                    "channels call for " + pb::to_string(wanted));
  }
  if (normalization) {
    const pb::Shape each{model.channels, 1, 1};
    pixels = g.subtract(pixels, g.constant(each, normalization->means), "center");
    pixels = g.divide(pixels, g.constant(each, normalization->deviations), "normalize");
  }
  const pb::Node states = vit_body(layers, pixels);
  g.count_tokens(g.shape(states)[1]);
  return states;
}

pb::Field usual_target(const Architecture& model, int64_t tokens) {
  if (model.head == Head::language_model) {
    return {"target", pb::int64, {tokens}, model.vocabulary};
  }
  if (model.head == Head::token_classifier) {
    return {"target", pb::int64, {tokens}, model.classes};
  }
  if (model.problem == Problem::regression || model.problem == Problem::multi_label) {
    return {"target", pb::float32, {model.classes}};
  }
  return pb::labels("target", model.classes);
}

}  // namespace

std::vector<pb::Field> usual_fields(const Architecture& model, const pb::Options& options,
                                    int32_t phase) {
  check_phase(model, options, phase);
  std::vector<pb::Field> fields;
  int64_t tokens = 0;
  if (model.reads_text()) {
    const int64_t new_tokens = new_tokens_in(options, phase);
    tokens = options.has("sequence_length")
                 ? options.integer("sequence_length")
                 : std::clamp<int64_t>(model.positions - new_tokens, 1, usual_length);
    check_length(model, tokens, new_tokens);
    fields.push_back({"input", pb::int64, {tokens}, model.vocabulary});
  } else {
    fields.push_back({"input", pb::float32, {model.channels, model.image[0], model.image[1]}});
  }
  if (phase != PB_PHASE_GENERATE && model.head != Head::none) {
    fields.push_back(usual_target(model, tokens));
  }
  return fields;
}

void describe(pb::Graph& g, const Model& model, const pb::Options& options, int32_t phase) {
  const Architecture& architecture = model.architecture;
  check_phase(architecture, options, phase);
  Layers layers(g, architecture, phase == PB_PHASE_TRAIN, storage_in(options));
  const pb::Node input = g.input("input");
  const std::optional<pb::Node> states =
      architecture.reads_text() ? read_text(layers, input, new_tokens_in(options, phase))
                                : read_pictures(layers, input, model.normalization);
  if (states) {
    const pb::Node logits = add_head(layers, *states, input);
    if (phase == PB_PHASE_TRAIN) {
      add_loss(layers, logits, g.input("target"));
    }
  }
  if (model.checkpoint) {
    model.checkpoint->load(g, layers.weights());
  }
}

}  // namespace transformers
