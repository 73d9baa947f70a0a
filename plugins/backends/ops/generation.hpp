// Greedy generation with a key-value cache: the ops "begin_generation", "next_token" and
// "end_generation", and what they change for the ops between them.
#pragma once

#include "plugins/backends/graph/definition.hpp"

namespace engine {

// The five inputs of an "attention" node, given the plugin's q, k, v and mask, and the node's
// attributes with `causal` set. Outside generation it only adds an absent key_count. Inside, it
// writes k and v to their caches and brings the padding mask. In decoding the keys and values are
// then the caches, and the attribute `mean_keys` is the mean of key_count over the rounds.
Values cached_operands(Definition& definition, Values qkvm, Attributes& attributes);

// Throws for a plugin's call that cannot be right where it stands. It has added the nodes from
// `first_node` on.
void check_in_generation(const Definition& definition, std::string_view op, size_t first_node);
// Throws unless the whole description generates just if the phase asks for that.
void check_generation(const Description& description, int32_t phase);

}  // namespace engine
