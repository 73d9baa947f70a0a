// Names of layers that hold the number of a repeated block, such as "h.11.mlp" and
// "/encoder/layer.3/MatMul".
#pragma once

#include <cstdint>
#include <string>

namespace plugbench {

// With a star for the block's number: the first part that is a number, or else the first number
// that ends a folder, as in "/layers/layer_3/Add". A number at the end is a layer's, not a block's.
std::string without_block_number(std::string name);

// For several together: "h.*.mlp (12 blocks)".
std::string name_of_blocks(const std::string& name, int64_t count);

// For a name that tells only a kind of layer and its count, as "node_linear_7" does:
// "node_linear*". The first of a kind may have no count, so any other name gets the star too.
std::string without_layer_count(const std::string& name);

}  // namespace plugbench
