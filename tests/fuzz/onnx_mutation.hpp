// Changes an ONNX model field by field. Changed bytes would seldom get past the parser.
#pragma once

#include <cstdint>
#include <string>

namespace fuzz {

// Gives the bytes as they are if they are no model.
std::string mutated_model(const std::string& bytes, uint64_t seed);

}  // namespace fuzz
