// The transforms of filters and of their gradients. Vectors run along the problem's outputs, but a
// layer stores [outputs][taps][3][3][inputs], so each piece passes through a small buffer.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/winograd/filters.cpp"
#include "plugins/backends/cpu/winograd/transforms.hpp"
// The rest must come after this.
#include <hwy/foreach_target.h>

#include "plugins/backends/cpu/winograd/matrices-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::winograd::HWY_NAMESPACE {

constexpr int64_t places = int64_t{filter_side} * filter_side;
// The buffer is [input][place][output].
constexpr int64_t buffer_row = places * widest_panel + line_floats;

struct Piece {
  Piece(const FilterLayout& layout, int64_t index) {
    const int64_t lines = divide_up(layout.inputs, line_floats);
    const int64_t panel = index / lines / layout.taps;
    tap = index / lines % layout.taps;
    first_input = index % lines * line_floats;
    inputs = std::min(line_floats, layout.inputs - first_input);
    first_output = panel * layout.panel;
    outputs = std::min(layout.panel, layout.outputs - first_output);
    width = layout.width(panel);
    offset = layout.offset(0, panel, tap) + first_input * width;
  }

  int64_t tap;
  int64_t first_input;
  int64_t inputs;
  int64_t first_output;
  int64_t outputs;
  int64_t width;
  int64_t offset;
};

// Calls move(index in the weights, index in the buffer), in the order of the weights.
template <class Move>
HWY_INLINE void for_each_weight(const FilterLayout& layout, const Piece& piece, const Move& move) {
  for (int64_t output = 0; output < piece.outputs; ++output) {
    const int64_t filter = ((piece.first_output + output) * layout.taps + piece.tap) * places;
    for (int64_t place = 0; place < places; ++place) {
      const int64_t first = (filter + place) * layout.inputs + piece.first_input;
      for (int64_t input = 0; input < piece.inputs; ++input) {
        move(first + input, input * buffer_row + place * widest_panel + output);
      }
    }
  }
}

void transform_filters(const FilterLayout& layout, int64_t index, const float* weights,
                       bool flipped, float* filters) {
  const Piece piece(layout, index);
  HWY_ALIGN float buffer[line_floats * buffer_row];
  if (piece.outputs < piece.width) {
    std::ranges::fill(buffer, 0.0F);
  }
  if (flipped) {
    for (int64_t input = 0; input < piece.inputs; ++input) {
      const int64_t last = ((piece.first_input + input + 1) * layout.taps - piece.tap) * places - 1;
      for (int64_t place = 0; place < places; ++place) {
        const float* from = weights + (last - place) * layout.outputs + piece.first_output;
        for (int64_t i = 0; i < piece.outputs; i += lanes) {
          hn::Store(load_up_to(Tag(), from + i, piece.outputs - i), Tag(),
                    buffer + input * buffer_row + place * widest_panel + i);
        }
      }
    }
  } else {
    for_each_weight(layout, piece, [&](int64_t from, int64_t to) { buffer[to] = weights[from]; });
  }
  for (int64_t input = 0; input < piece.inputs; ++input) {
    transform_channels<FromFilters>(
        layout.tile_side, piece.width,
        packed<const float>(buffer + input * buffer_row, filter_side, widest_panel),
        packed(filters + piece.offset + input * piece.width, patch_side(layout.tile_side),
               layout.position_stride()));
  }
}

void transform_filter_gradients(const FilterLayout& layout, int64_t index, const float* gradients,
                                int64_t shares, float* weights) {
  const Tag tag;
  const Piece piece(layout, index);
  HWY_ALIGN float buffer[line_floats * buffer_row];
  HWY_ALIGN float other[places * widest_panel] = {};
  for (int64_t input = 0; input < piece.inputs; ++input) {
    float* sums = buffer + input * buffer_row;
    for (int64_t share = 0; share < shares; ++share) {
      const float* first = gradients + share * layout.floats() + piece.offset + input * piece.width;
      transform_channels<ToFilters>(
          layout.tile_side, piece.width,
          packed(first, patch_side(layout.tile_side), layout.position_stride()),
          packed(share == 0 ? sums : other, filter_side, widest_panel));
      for (int64_t place = 0; share > 0 && place < places; ++place) {
        for (int64_t i = place * widest_panel; i < place * widest_panel + piece.width; i += lanes) {
          hn::Store(hn::Add(hn::Load(tag, sums + i), hn::Load(tag, other + i)), tag, sums + i);
        }
      }
    }
  }
  for_each_weight(layout, piece, [&](int64_t to, int64_t from) { weights[to] = buffer[from]; });
}

}  // namespace cpu::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu::winograd {

HWY_EXPORT(transform_filters);
HWY_EXPORT(transform_filter_gradients);

void transform_filters(const FilterLayout& layout, int64_t piece, const float* weights,
                       bool flipped, float* filters) {
  HWY_DYNAMIC_DISPATCH(transform_filters)(layout, piece, weights, flipped, filters);
}

void transform_filter_gradients(const FilterLayout& layout, int64_t piece, const float* gradients,
                                int64_t shares, float* weights) {
  HWY_DYNAMIC_DISPATCH(transform_filter_gradients)(layout, piece, gradients, shares, weights);
}

}  // namespace cpu::winograd
#endif
