// From a body's states to the model's outputs and its loss.
#pragma once

#include "plugins/workloads/transformers/layers.hpp"

namespace transformers {

// The name of a language model's last layer, which may be tied to the table of tokens.
std::string output_layer(Family family);

// For states of [..., width], before their final norm.
pb::Node vocabulary_logits(Layers& layers, pb::Node states);

// The one token at this index, as [batch, width].
pb::Node token_at(pb::Graph& g, pb::Node states, int64_t index);

// The same for the last token of each row at which `is_real`, of [batch, tokens], is true, or for
// the first if there is none.
pb::Node last_real_token(pb::Graph& g, pb::Node states, pb::Node is_real);

// Adds the outputs, and returns the first. `input` is the dataset's field.
pb::Node add_head(Layers& layers, pb::Node states, pb::Node input);

void add_loss(Layers& layers, pb::Node logits, pb::Node target);

}  // namespace transformers
