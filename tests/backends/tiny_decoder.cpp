#include "tests/backends/tiny_decoder.hpp"

#include <algorithm>
#include <cmath>
#include <format>
#include <plugbench/random.hpp>
#include <span>

namespace testing {
namespace {

// What is made once, before any round.
struct DecoderTables {
  pb::Node cosines, sines, gate;
};

constexpr int64_t decoder_heads = 4;
constexpr int64_t decoder_key_heads = 2;

DecoderTables decoder_tables(pb::Graph& g, const TinyDecoder& model) {
  const pb::Shape shape{model.prompt_tokens + model.new_tokens, model.head_width / 2};
  std::vector<double> angles(pb::element_count(shape));
  for (int64_t i = 0; i < std::ssize(angles); ++i) {
    const int64_t position = i / shape[1];
    angles[i] = static_cast<double>(position) * std::pow(0.5, i % shape[1]);
  }
  // The gate is computed in each step, so it lies in the arena while the rounds run.
  const pb::Node gate =
      g.parameter({decoder_heads * model.head_width}, pb::Spec("gate").weights(pb::uniform(0.5)));
  return {g.cos(g.constant(shape, angles)), g.sin(g.constant(shape, angles)), g.exp(gate)};
}

// No layer has a name, so the rounds share their weights by number.
pb::Node decoder_states(pb::Graph& g, const TinyDecoder& model, const DecoderTables& tables,
                        pb::Node tokens, pb::Node positions, std::optional<pb::Node> mask) {
  const int64_t width = decoder_heads * model.head_width;
  const int64_t length = g.shape(tokens)[1];
  const pb::Spec lively =
      pb::Spec().weights(pb::uniform(2 / std::sqrt(static_cast<double>(width))));
  const pb::Node cosines = g.gather(tables.cosines, positions);
  const pb::Node sines = g.gather(tables.sines, positions);
  pb::Node x = g.add(g.embedding(tokens, TinyDecoder::vocabulary, width),
                     g.embedding(positions, model.prompt_tokens + model.new_tokens, width));
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    const pb::Node normed = g.multiply(g.rms_norm(x), tables.gate);
    const auto heads = [&](int64_t count) {
      const pb::Node all = g.linear(normed, count * model.head_width, lively);
      return g.transpose(g.reshape(all, {model.batch, length, count, -1}), {0, 2, 1, 3});
    };
    std::vector inputs{g.rotary(heads(decoder_heads), cosines, sines),
                       g.rotary(heads(decoder_key_heads), cosines, sines),
                       heads(decoder_key_heads)};
    if (mask) {
      inputs.push_back(*mask);
    }
    const pb::Node mixed =
        g.transpose(g.op("attention", inputs, pb::Spec().causal()), {0, 2, 1, 3});
    x = g.add(x, g.linear(g.reshape(mixed, {model.batch, length, width}), width, lively));
    x = g.add(x, g.gelu(g.linear(g.layer_norm(x), width, lively)));
  }
  return g.layer_norm(x);
}

// The sequences of one request, as the fields of `whole`.
struct Sequences {
  std::vector<double> tokens, mask, positions;
};

// Rows are padded on the left by different amounts, and the last also has a hole.
std::vector<double> padding_mask(const TinyDecoder& model, int64_t request) {
  std::vector<double> mask;
  for (int64_t row = 0; row < model.batch; ++row) {
    for (int64_t i = 0; i < model.prompt_tokens; ++i) {
      const bool padded = i < (2 * row + request) % model.prompt_tokens ||
                          (row == model.batch - 1 && i == model.prompt_tokens - 2);
      mask.push_back(model.masked && padded ? 0 : 1);
    }
  }
  return mask;
}

Sequences sequences_of(const TinyDecoder& model, const std::vector<float>& prompts,
                       const std::vector<double>& mask, const std::vector<float>& generated) {
  Sequences all;
  for (int64_t row = 0; row < model.batch; ++row) {
    double seen = 0;
    for (int64_t i = 0; i < model.prompt_tokens + model.new_tokens - 1; ++i) {
      const bool is_new = i >= model.prompt_tokens;
      const int64_t at =
          is_new ? row * model.new_tokens + i - model.prompt_tokens : row * model.prompt_tokens + i;
      all.tokens.push_back(is_new ? generated[at] : prompts[at]);
      seen += all.mask.emplace_back(is_new ? 1 : mask[at]);
      all.positions.push_back(std::max(seen - 1, 0.0));
    }
  }
  return all;
}

std::string compare_request(const TinyDecoder& model, const Tensors& found,
                            const std::vector<float>& logits, double tolerance) {
  const int64_t length = model.prompt_tokens + model.new_tokens - 1;
  std::string faults;
  std::vector<float> last_logits;
  for (int64_t row = 0; row < model.batch; ++row) {
    std::span<const float> own;
    for (int64_t i = 0; i < model.new_tokens; ++i) {
      own = std::span(logits).subspan(
          (row * length + model.prompt_tokens - 1 + i) * TinyDecoder::vocabulary,
          TinyDecoder::vocabulary);
      const auto token = static_cast<size_t>(found.at("tokens")[row * model.new_tokens + i]);
      if (const auto [least, most] = std::ranges::minmax(own);
          own[token] < most - tolerance * (most - least)) {
        faults += std::format("token {} of row {} has the logit {}, and the best {}\n", i, row,
                              own[token], most);
      }
    }
    last_logits.insert(last_logits.end(), own.begin(), own.end());
  }
  if (const double error = relative_error(found.at("logits"), last_logits); error > tolerance) {
    faults += std::format("the last round's logits are off by {}\n", error);
  }
  return faults;
}

}  // namespace

Network TinyDecoder::generating() const {
  std::vector<pb::Field> fields{{"input", pb::int32, {prompt_tokens}, vocabulary}};
  if (masked) {
    fields.push_back({"mask", pb::uint8, {prompt_tokens}, 2});
  }
  const auto describe = [model = *this](pb::Graph& g) {
    const DecoderTables tables = decoder_tables(g, model);
    int rounds_left = model.new_tokens > 1 ? 2 : 1;
    const auto logits_of = [&](pb::Node tokens, pb::Node positions) {
      const pb::Node x = decoder_states(g, model, tables, tokens, positions, {});
      const pb::Node logits = g.dense(g.slice(x, 1, -1, INT32_MAX), vocabulary, "head");
      if (--rounds_left == 0) {
        g.output("logits", logits);
      }
      return logits;
    };
    const auto mask = model.masked ? std::optional(g.input("mask")) : std::nullopt;
    g.generate(g.input("input"), mask, model.new_tokens, logits_of);
  };
  return {fields, describe, batch};
}

Network TinyDecoder::whole() const {
  const int64_t length = prompt_tokens + new_tokens - 1;
  const auto describe = [model = *this, length](pb::Graph& g) {
    const DecoderTables tables = decoder_tables(g, model);
    const pb::Node mask = g.reshape(g.input("mask"), {model.batch, 1, 1, length});
    const pb::Node x =
        decoder_states(g, model, tables, g.input("input"), g.input("positions"), mask);
    g.output("logits", g.linear(x, vocabulary, "head"));
  };
  return {{{"input", pb::int64, {length}, vocabulary},
           {"mask", pb::int64, {length}, 2},
           {"positions", pb::int64, {length}, length}},
          describe,
          batch};
}

std::string compare_generation(Backend& backend, const TinyDecoder& model, Setup setup) {
  const double tolerance = setup.precision == PB_PRECISION_FP32   ? 1e-5
                           : setup.precision == PB_PRECISION_BF16 ? 0.05
                                                                  : 0.01;
  Backend reference("reference");
  Session expected(reference, model.whole(), {.phase = PB_PHASE_INFER, .seed = setup.seed});
  setup.phase = PB_PHASE_GENERATE;
  Session actual(backend, model.generating(), setup);
  std::string faults;
  for (int64_t request = 0; request < 3; ++request) {
    actual.randomize_fields(request);
    const std::vector<double> mask = padding_mask(model, request);
    if (model.masked) {
      actual.set_field(1, mask);
    }
    const Tensors found = actual.generate();
    if (!std::ranges::all_of(found.at("tokens"), [](float token) {
          return token >= 0 && token < TinyDecoder::vocabulary && token == std::floor(token);
        })) {
      return faults + "a token is not in the vocabulary\n";
    }
    const Sequences all =
        sequences_of(model, actual.fields().at("input"), mask, found.at("tokens"));
    expected.set_field(0, all.tokens);
    expected.set_field(1, all.mask);
    expected.set_field(2, all.positions);
    faults += compare_request(model, found, expected.infer().at("logits"), tolerance);
  }
  for (const std::string& note : actual.verify().notes) {
    faults += note + "\n";
  }
  return faults;
}

}  // namespace testing
