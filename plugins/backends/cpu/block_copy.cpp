#include "plugins/backends/cpu/block_copy.hpp"

#include <cmath>
#include <cstring>

namespace cpu {
namespace {

template <class From, class To>
constexpr bool needs_double =
    std::is_integral_v<To> || sizeof(From) == sizeof(double) || sizeof(To) == sizeof(double);

template <class From, class To, class Scale>
To converted(From value, Scale scale) {
  const Scale scaled = [&] {
    if constexpr (std::is_arithmetic_v<From>) {
      return static_cast<Scale>(value) * scale;
    } else {
      return static_cast<float>(value) * scale;
    }
  }();
  if constexpr (std::is_integral_v<To>) {
    // The cast is undefined for a NaN, and out of range.
    return static_cast<To>(std::abs(scaled) < 0x1p63 ? static_cast<int64_t>(scaled) : 0);
  } else {
    return To(static_cast<pb::Arithmetic<To>>(scaled));
  }
}

template <class From, class To>
void copy_block(const void* from, Strides from_strides, void* to, Strides to_strides, int64_t rows,
                int64_t columns, double scale) {
  const auto factor = static_cast<std::conditional_t<needs_double<From, To>, double, float>>(scale);
  const bool contiguous = from_strides.column == 1 && to_strides.column == 1;
  for (int64_t row = 0; row < rows; ++row) {
    const From* source = static_cast<const From*>(from) + row * from_strides.row;
    To* target = static_cast<To*>(to) + row * to_strides.row;
    if (std::is_same_v<From, To> && contiguous && scale == 1) {
      std::memcpy(static_cast<void*>(target), source, static_cast<size_t>(columns) * sizeof(To));
      continue;
    }
    if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
      if (scale == 1) {
        for (int64_t i = 0; i < columns; ++i) {
          target[i * to_strides.column] = static_cast<To>(source[i * from_strides.column]);
        }
        continue;
      }
    }
    if constexpr (!needs_double<From, To>) {
      if (contiguous) {
        for (int64_t i = 0; i < columns; ++i) {
          target[i] = converted<From, To>(source[i], factor);
        }
        continue;
      }
      if (from_strides.column == 0 && to_strides.column == 1) {
        std::fill_n(target, columns, converted<From, To>(*source, factor));
        continue;
      }
    }
    for (int64_t i = 0; i < columns; ++i) {
      target[i * to_strides.column] = converted<From, To>(source[i * from_strides.column], factor);
    }
  }
}

constexpr int64_t quad = 4;

// Every instruction set has vectors of four floats.
void transpose_quads(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  using Quad = float __attribute__((vector_size(quad * sizeof(float))));
  Quad lines[quad];
  for (int64_t i = 0; i < quad; ++i) {
    std::memcpy(&lines[i], from + i * from_stride, sizeof(Quad));
  }
  const Quad a = __builtin_shufflevector(lines[0], lines[1], 0, 4, 1, 5);
  const Quad b = __builtin_shufflevector(lines[2], lines[3], 0, 4, 1, 5);
  const Quad c = __builtin_shufflevector(lines[0], lines[1], 2, 6, 3, 7);
  const Quad d = __builtin_shufflevector(lines[2], lines[3], 2, 6, 3, 7);
  lines[0] = __builtin_shufflevector(a, b, 0, 1, 4, 5);
  lines[1] = __builtin_shufflevector(a, b, 2, 3, 6, 7);
  lines[2] = __builtin_shufflevector(c, d, 0, 1, 4, 5);
  lines[3] = __builtin_shufflevector(c, d, 2, 3, 6, 7);
  for (int64_t i = 0; i < quad; ++i) {
    std::memcpy(to + i * to_stride, &lines[i], sizeof(Quad));
  }
}

void copy_float_block(const void* from, Strides from_strides, void* to, Strides to_strides,
                      int64_t rows, int64_t columns, double scale) {
  const auto* source = static_cast<const float*>(from);
  auto* target = static_cast<float*>(to);
  if (scale != 1 || from_strides.row != 1 || to_strides.column != 1 || rows < quad ||
      columns < quad) {
    copy_block<float, float>(from, from_strides, to, to_strides, rows, columns, scale);
    return;
  }
  // The last quad of each axis may overlap the one before.
  for (int64_t next_column = 0; next_column < columns; next_column += quad) {
    const int64_t column = std::min(next_column, columns - quad);
    for (int64_t next_row = 0; next_row < rows; next_row += quad) {
      const int64_t row = std::min(next_row, rows - quad);
      transpose_quads(source + column * from_strides.column + row, from_strides.column,
                      target + row * to_strides.row + column, to_strides.row);
    }
  }
}

}  // namespace

BlockCopy block_copy(PbType from, PbType to) {
  if (from == pb::float32 && to == pb::float32) {
    return copy_float_block;
  }
  BlockCopy found = nullptr;
  pb::dispatch<uint8_t, int32_t, int64_t, pb::Bfloat16, pb::Float16, float, double>(
      from, [&]<class From>(From) {
        pb::dispatch<uint8_t, int64_t, pb::Bfloat16, float, double>(
            to, [&]<class To>(To) { found = copy_block<From, To>; });
      });
  return found;
}

void copy_floats(const float* from, Strides from_strides, float* to, Strides to_strides,
                 int64_t rows, int64_t columns) {
  copy_float_block(from, from_strides, to, to_strides, rows, columns, 1);
}

const float* Floats::widen(int64_t first, int64_t count, float* buffer) const {
  const auto* from = static_cast<const pb::Bfloat16*>(values_) + first;
  pb::vectorized([=] {
    for (int64_t i = 0; i < count; ++i) {
      buffer[i] = static_cast<float>(from[i]);
    }
  });
  return buffer;
}

void Floats::round(int64_t first, int64_t count, const float* buffer) const {
  auto* to = static_cast<pb::Bfloat16*>(values_) + first;
  pb::vectorized([=] {
    for (int64_t i = 0; i < count; ++i) {
      to[i] = pb::Bfloat16(buffer[i]);
    }
  });
}

}  // namespace cpu
