// A safetensors file is a little-endian 64-bit length, that many bytes of JSON, and then the data.
// This is the JSON. Failures are pb::Errors that leave it to the caller to name the file.
#pragma once

#include <bit>
#include <string_view>

#include "core/base/formats/safetensors/safetensors.hpp"

namespace safetensors {

static_assert(std::endian::native == std::endian::little, "the data is used as it is stored");

constexpr uint64_t length_bytes = sizeof(uint64_t);
// Room for some 150,000 tensors.
constexpr uint64_t header_limit_bytes = uint64_t{16} << 20U;

// Every entry lies within the `data_bytes` that follow the header, and no two overlap.
std::map<std::string, Entry> parse_header(std::string_view text, uint64_t data_bytes);

}  // namespace safetensors
