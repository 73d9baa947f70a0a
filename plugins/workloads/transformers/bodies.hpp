// Each family from its input to the states after its last layer, [batch, tokens, width]. The final
// norm is apart, since a head may need it for one token only.
#pragma once

#include "plugins/workloads/transformers/layers.hpp"

namespace transformers {

struct Text {
  pb::Node tokens;                // [batch, tokens]
  pb::Node positions;             // [1 or batch, tokens]
  std::optional<pb::Node> mask;   // [batch, 1, 1, tokens]
  std::optional<pb::Node> types;  // BERT's segments
  pb::Node cosines, sines;        // Llama's tables, with a row for every position that occurs
};

pb::Node text_body(Layers& layers, const Text& text);
pb::Node vit_body(Layers& layers, pb::Node pixels);
pb::Node final_norm(Layers& layers, pb::Node states);

// The name of the table of tokens, without the body's prefix and ".weight".
std::string token_table(Family family);

}  // namespace transformers
