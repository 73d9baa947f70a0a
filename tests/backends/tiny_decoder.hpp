// A small language model that generates, and its comparison with inference on whole sequences.
#pragma once

#include "tests/backends/session.hpp"

namespace testing {

struct TinyDecoder {
  static constexpr int64_t vocabulary = 37;

  int64_t batch = 3;
  int64_t prompt_tokens = 5;
  int64_t new_tokens = 7;
  bool masked = false;
  int64_t layers = 2;
  int64_t head_width = 8;

  // Reads the fields "input" and, if it is masked, "mask". Beside "tokens" it gives "logits", of
  // the last round.
  [[nodiscard]] Network generating() const;
  // The same weights with no cache. It reads "input", "mask" and "positions" of the prompt and all
  // new tokens but the last, and gives the "logits" of each.
  [[nodiscard]] Network whole() const;
};

// Runs three requests with other prompts and masks, and then the back end's verification. Each
// token must be the best by the reference's inference on all before it, to within the precision.
// Returns what is wrong, or "". The phase of `setup` is ignored.
std::string compare_generation(Backend& backend, const TinyDecoder& model, Setup setup);

}  // namespace testing
