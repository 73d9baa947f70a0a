#include "plugins/backends/graph/stored_matrix.hpp"

#include <algorithm>
#include <array>
#include <plugbench/error.hpp>

namespace engine {
namespace {

constexpr std::array<std::pair<WeightFormat, const char*>, 4> format_names{{
    {WeightFormat::fp32, "fp32"},
    {WeightFormat::bf16, "bf16"},
    {WeightFormat::int8, "int8"},
    {WeightFormat::int4, "int4"},
}};

// With the format known, a whole block is straight code.
template <WeightFormat Format>
void read_blocks(const StoredMatrix& given, const uint8_t* data, int64_t column, float* values) {
  const StoredMatrix matrix{Format, given.columns, given.depth};
  for (int64_t first = 0; first < matrix.depth; first += StoredMatrix::block_depth) {
    std::array<float, StoredMatrix::block_depth> block{};
    const auto index = static_cast<uint32_t>(first / StoredMatrix::block_depth);
#pragma GCC unroll 32
    for (int64_t i = 0; i < StoredMatrix::block_depth; ++i) {
      block[i] = matrix.at(data, column, index * StoredMatrix::block_depth + i);
    }
    std::copy_n(block.begin(), std::min(std::ssize(block), matrix.depth - first), values + first);
  }
}

}  // namespace

const char* name_of(WeightFormat format) {
  return std::ranges::find(format_names, format, [](const auto& each) { return each.first; })
      ->second;
}

WeightFormat weight_format_named(std::string_view name) {
  for (const auto& [format, known] : format_names) {
    if (name == known) {
      return format;
    }
  }
  throw pb::Error("'storage' is '" + std::string(name) + "', but must be bf16, int8 or int4");
}

StoredMatrix StoredMatrix::of(const pb::Options& attributes) {
  return {weight_format_named(attributes.text("storage")), attributes.integer("columns"),
          attributes.integer("depth")};
}

pb::Options StoredMatrix::attributes() const {
  return pb::Options()
      .set("storage", std::string(name_of(format)))
      .set("columns", columns)
      .set("depth", depth);
}

void StoredMatrix::read_column(const uint8_t* data, int64_t column, float* values) const {
  using enum WeightFormat;
  (format == int4   ? read_blocks<int4>
   : format == int8 ? read_blocks<int8>
                    : read_blocks<bf16>)(*this, data, column, values);
}

}  // namespace engine
