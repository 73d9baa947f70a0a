// A weight matrix that inference holds in fewer bits than fp32, the same on every device.
//
// A column is what one output of a product reads, or one row of a table. A panel holds 16 columns,
// and the depth is cut into blocks of 32; both are padded with zeros. In the integer formats each
// column of a block has a bf16 scale, and a weight is that times a code, from -128 or from -8 up.
//
// A panel starts with the scales of all its blocks, as [block, column], padded to whole lines of 64
// bytes. Then come the blocks. Each line of a block has 4 bytes for each column in turn, which
// hold:
//
//   bf16  in line g of 16, the steps 2g and 2g + 1 of the depth
//   int8  in line g of 8, the steps 4g to 4g + 3, each as its code + 128
//   int4  in line g of 4, the same steps in the low halves of the bytes and those 16 later in the
//         high halves, each as its code + 8
#pragma once

#include <plugbench/half.hpp>
#include <plugbench/options.hpp>
#include <string_view>

namespace engine {

// Each one's number is its bits.
enum class WeightFormat { int4 = 4, int8 = 8, bf16 = 16, fp32 = 32 };

const char* name_of(WeightFormat format);
WeightFormat weight_format_named(std::string_view name);

struct StoredMatrix {
  static constexpr int64_t panel_columns = 16;
  static constexpr int64_t block_depth = 32;
  static constexpr int64_t line_bytes = 64;
  static constexpr int64_t column_bytes = line_bytes / panel_columns;  // in each line

  WeightFormat format = WeightFormat::fp32;
  int64_t columns = 0;
  int64_t depth = 0;

  static StoredMatrix of(const pb::Options& attributes);
  [[nodiscard]] pb::Options attributes() const;

  [[nodiscard]] PB_HOST_DEVICE constexpr int64_t bits() const {
    return static_cast<int64_t>(format);
  }
  [[nodiscard]] PB_HOST_DEVICE constexpr bool is_integer() const { return bits() <= 8; }
  // What is added to a code to store it.
  [[nodiscard]] PB_HOST_DEVICE constexpr int32_t zero_code() const { return 1 << (bits() - 1); }
  [[nodiscard]] PB_HOST_DEVICE constexpr int64_t blocks() const {
    return (depth + block_depth - 1) / block_depth;
  }
  [[nodiscard]] PB_HOST_DEVICE constexpr int64_t panels() const {
    return (columns + panel_columns - 1) / panel_columns;
  }
  [[nodiscard]] PB_HOST_DEVICE constexpr int64_t block_bytes() const { return bits() * line_bytes; }
  // Of a panel.
  [[nodiscard]] PB_HOST_DEVICE constexpr int64_t scale_bytes() const {
    return is_integer() ? (blocks() + 1) / 2 * line_bytes : 0;
  }
  [[nodiscard]] PB_HOST_DEVICE constexpr int64_t panel_bytes() const {
    return scale_bytes() + blocks() * block_bytes();
  }
  [[nodiscard]] PB_HOST_DEVICE constexpr int64_t bytes() const { return panels() * panel_bytes(); }

  // Where these lie, in bytes from the start of the matrix.
  [[nodiscard]] PB_HOST_DEVICE constexpr int64_t scale_at(int64_t column, int64_t block) const {
    return column / panel_columns * panel_bytes() +
           (block * panel_columns + column % panel_columns) * int64_t{sizeof(pb::Bfloat16)};
  }
  [[nodiscard]] PB_HOST_DEVICE constexpr int64_t codes_at(int64_t column, int64_t block) const {
    return column / panel_columns * panel_bytes() + scale_bytes() + block * block_bytes() +
           column % panel_columns * column_bytes;
  }

  // The dequantised weight, which fp32 holds exactly.
  [[nodiscard]] PB_HOST_DEVICE float at(const uint8_t* data, int64_t column, int64_t step) const {
    const uint8_t* codes = data + codes_at(column, step / block_depth);
    const int64_t place = step % block_depth;
    if (!is_integer()) {
      return bf16_at(codes + place / 2 * line_bytes + place % 2 * 2);
    }
    const int32_t byte = codes[place / 4 % bits() * line_bytes + place % 4];
    const int32_t code = bits() == 8 ? byte : (place < block_depth / 2 ? byte % 16 : byte / 16);
    return bf16_at(data + scale_at(column, step / block_depth)) *
           static_cast<float>(code - zero_code());
  }
  // The same for all of the depth.
  void read_column(const uint8_t* data, int64_t column, float* values) const;

  [[nodiscard]] PB_HOST_DEVICE static float bf16_at(const uint8_t* bytes) {
    return pb::bit_cast<float>(uint32_t{bytes[0]} << 16U | uint32_t{bytes[1]} << 24U);
  }
};

}  // namespace engine
