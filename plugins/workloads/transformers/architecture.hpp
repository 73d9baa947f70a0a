// All that decides a transformer's arithmetic, whether it came from options or from config.json.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace transformers {

enum class Family { gpt2, llama, bert, vit };

// A classifier gives one row of logits for each sample, and a token classifier one for each token.
enum class Head { none, language_model, classifier, token_classifier };

// A classifier's loss. `by_target` is multi-label where the target has a value for each class.
enum class Problem { by_target, single_label, multi_label, regression };

// The members after `theta` stretch the rotary positions to a longer context.
struct Rope {
  enum class Scaling { none, linear, llama3, yarn };

  double theta = 10000;
  Scaling scaling = Scaling::none;
  double factor = 1;
  double original_positions = 0;
  // A pair that turns less often than the first over the original positions is slowed by `factor`,
  // one that turns more often than the second is left alone, and those between are blended.
  double fewest_turns = 0;
  double most_turns = 0;
  bool rounds_bounds = true;  // yarn: to whole pairs
  double amplitude = 1;       // of the cosines and sines
};

struct Dropout {
  double embedding = 0;
  double attention = 0;
  double residual = 0;
  double classifier = 0;
};

struct Architecture {
  Family family = Family::gpt2;
  Head head = Head::language_model;
  bool causal = true;

  int64_t layers = 0;
  int64_t width = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t head_width = 0;
  int64_t mlp_width = 0;
  std::string activation;
  double epsilon = 0;
  double weight_sigma = 0.02;
  Dropout dropout;

  bool qkv_bias = true;
  bool output_bias = true;
  bool mlp_bias = true;
  bool scales_by_head_width = true;
  bool scales_by_depth = false;

  int64_t vocabulary = 0;
  bool tied = true;
  std::optional<int64_t> padding_token;
  int64_t token_types = 0;
  int64_t positions = 0;
  std::string positions_key;  // how a message names what sets `positions`
  Rope rope;

  int64_t channels = 3;
  std::array<int64_t, 2> image{};
  std::array<int64_t, 2> patch{};

  int64_t pooler_width = 0;  // 0 where there is no pooler
  std::string pooler_activation = "tanh";
  int64_t classes = 0;
  bool classifier_bias = true;
  Problem problem = Problem::by_target;

  [[nodiscard]] bool reads_text() const { return family != Family::vit; }
  [[nodiscard]] bool can_generate() const { return causal && head == Head::language_model; }
};

// What the library puts before the names of the body's weights in a model that has a head.
std::string body_prefix(Family family);

// Throws pb::Error for sizes that do not fit together, or that no machine could hold.
void check_sizes(const Architecture& model);

}  // namespace transformers
