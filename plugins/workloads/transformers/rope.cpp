#include "plugins/workloads/transformers/rope.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <plugbench/error.hpp>

namespace transformers {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

double yarn_amplitude(const Settings& given, double factor) {
  const auto growth = [factor](double weight) {
    return 1 + 0.1 * weight * std::log(std::max(factor, 1.0));
  };
  const bool is_ratio = given.is_set("mscale") && given.is_set("mscale_all_dim");
  return given.positive("attention_factor", is_ratio ? growth(given.positive("mscale")) /
                                                           growth(given.positive("mscale_all_dim"))
                                                     : growth(1));
}

// From 0 for a pair that keeps its frequency to 1 for one that is slowed by the whole factor.
double slowed_share(const Rope& rope, int64_t head_width, int64_t pair, double frequency) {
  if (rope.scaling == Rope::Scaling::llama3) {
    const double turns = rope.original_positions * frequency / full_turn;
    return std::clamp((rope.most_turns - turns) / (rope.most_turns - rope.fewest_turns), 0.0, 1.0);
  }
  if (rope.scaling != Rope::Scaling::yarn) {
    return 1;
  }
  const auto width = static_cast<double>(head_width);
  const auto pair_that_makes = [&](double turns) {
    return width / 2 * std::log(rope.original_positions / (turns * full_turn)) /
           std::log(rope.theta);
  };
  double first = pair_that_makes(rope.most_turns);
  double last = pair_that_makes(rope.fewest_turns);
  first = std::max(rope.rounds_bounds ? std::floor(first) : first, 0.0);
  last = std::min(rope.rounds_bounds ? std::ceil(last) : last, width - 1);
  constexpr double least_span = 0.001;
  return std::clamp(
      (static_cast<double>(pair) - first) / (last == first ? least_span : last - first), 0.0, 1.0);
}

}  // namespace

Rope read_rope(const Settings& config, int64_t positions) {
  const Settings given =
      config.section(config.is_set("rope_scaling") ? "rope_scaling" : "rope_parameters");
  for (const Settings* place : {&config, &given}) {
    if (place->positive("partial_rotary_factor", 1) != 1) {
      place->refuse("partial_rotary_factor", "but plugbench turns the whole of each head");
    }
  }
  for (const char* key : {"full_attention", "sliding_attention"}) {
    if (given.has(key)) {
      given.refuse(key, "but plugbench gives all layers the same rotary positions");
    }
  }
  Rope rope;
  rope.theta = given.positive("rope_theta", config.positive("rope_theta", rope.theta));
  const char* type_key = given.has("rope_type") ? "rope_type" : "type";
  const std::string type = given.text(type_key, "default");
  // Dynamic scaling begins past max_position_embeddings, which no sequence here goes.
  if (type == "default" || type == "dynamic") {
    return rope;
  }
  constexpr const char* original = "original_max_position_embeddings";
  const auto longest = static_cast<double>(positions);
  rope.original_positions = config.positive(original, given.positive(original, longest));
  if (type == "linear") {
    rope.scaling = Rope::Scaling::linear;
    rope.factor = given.positive("factor");
  } else if (type == "llama3") {
    rope.scaling = Rope::Scaling::llama3;
    rope.factor = given.positive("factor");
    rope.fewest_turns = given.positive("low_freq_factor");
    rope.most_turns = given.positive("high_freq_factor");
    if (rope.most_turns <= rope.fewest_turns) {
      given.refuse("high_freq_factor", "but must be above 'low_freq_factor'");
    }
  } else if (type == "yarn") {
    rope.scaling = Rope::Scaling::yarn;
    rope.factor = given.positive("factor", longest / rope.original_positions);
    rope.fewest_turns = given.positive("beta_slow", 1);
    rope.most_turns = given.positive("beta_fast", 32);
    rope.rounds_bounds = given.flag("truncate", true);
    rope.amplitude = yarn_amplitude(given, rope.factor);
  } else {
    given.refuse(type_key, "but plugbench has only default, linear, dynamic, llama3 and yarn");
  }
  return rope;
}

RopeTables rope_tables(const Rope& rope, int64_t head_width, int64_t tokens) {
  // They are made while planning, so before anything has asked whether the model fits.
  if (constexpr int64_t most_angles = 1 << 26; head_width / 2 > most_angles / tokens) {
    throw pb::Error(std::to_string(tokens) + " tokens and heads of width " +
                    std::to_string(head_width) + " need more rotary angles than the limit of " +
                    std::to_string(most_angles) + "; lower sequence_length, or check the sizes");
  }
  std::vector<float> frequencies;
  for (int64_t pair = 0; 2 * pair < head_width; ++pair) {
    const double plain =
        std::pow(rope.theta, -2 * static_cast<double>(pair) / static_cast<double>(head_width));
    const double share = slowed_share(rope, head_width, pair, plain);
    frequencies.push_back(static_cast<float>(std::lerp(plain, plain / rope.factor, share)));
  }
  RopeTables tables;
  for (int64_t position = 0; position < tokens; ++position) {
    for (const float frequency : frequencies) {
      // Rounded to fp32, as it was when the weights were trained.
      const double angle = static_cast<float>(position) * frequency;
      tables.cosines.push_back(rope.amplitude * std::cos(angle));
      tables.sines.push_back(rope.amplitude * std::sin(angle));
    }
  }
  return tables;
}

}  // namespace transformers
