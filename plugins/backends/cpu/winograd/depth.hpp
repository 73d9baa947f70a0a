// F(4, 3) along the depth of a filter with three taps: four planes of results take 6 products at
// each position, and not 12. It is applied to one position's matrices at a time, while they are in
// cache. Each call is one thread's work.
#pragma once

#include "plugins/backends/cpu/winograd/transforms.hpp"

namespace cpu::winograd {

constexpr int depth_points = patch_side(usual_tile);

// The rows of a block at each point: one for each tile in each four planes.
inline int64_t point_rows(const Block& block) {
  return block.tiles * divide_up(block.planes, usual_tile);
}

// In these three, `planes` is one position's matrix with the row stride of its slab, and `points`
// has a point in the place of each position. Both have `columns`.
void inputs_to_points(const Problem& problem, const Block& block, int64_t columns,
                      const Slab& planes, const Slab& points);
void gradients_to_points(const Block& block, int64_t columns, const Slab& planes,
                         const Slab& points);
void points_to_results(const Block& block, int64_t columns, const Slab& points, const Slab& planes);

// One output's filter, as three taps or six points of `count` values each. With `flipped` both are
// in reverse order, as transform_filters then reads them.
void taps_to_points(int64_t count, bool flipped, const float* taps, float* points);
// The adjoint.
void points_to_taps(int64_t count, const float* points, float* taps);

}  // namespace cpu::winograd
