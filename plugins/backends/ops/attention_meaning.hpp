// What verification knows of "attention" and "attention_gradient". Their expansions say the same,
// but would take seconds for a long sequence, and would add up the worst case of every key's error.
#pragma once

#include "plugins/backends/graph/op.hpp"

namespace engine {

// The inputs of both ops, which begin alike.
namespace attention_input {
constexpr size_t q = 0;
constexpr size_t k = 1;
constexpr size_t v = 2;
constexpr size_t mask = 3;
constexpr size_t key_count = 4;
// Only the gradient has these.
constexpr size_t y = 5;
constexpr size_t log_sums = 6;
constexpr size_t dy = 7;
}  // namespace attention_input

Meaning attention_meaning(const Operands& operands);
Meaning attention_gradient_meaning(const Operands& operands);
std::vector<int64_t> attention_samples(const Operands& operands, size_t result,
                                       const Sampler& usual);
void attention_ranges(const Call& call, std::vector<Range>& ranges);

}  // namespace engine
