#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/winograd/depth.cpp"
#include "plugins/backends/cpu/winograd/depth.hpp"
// The rest must come after this.
#include <hwy/foreach_target.h>

#include "plugins/backends/cpu/winograd/matrices-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::winograd::HWY_NAMESPACE {

// Matrices of one shape. One that is null is read as zeros, and is not written.
template <class T>
struct Stack {
  std::array<T*, depth_points> matrices{};
  int64_t row_stride = 0;
};

template <class Matrix>
HWY_INLINE void transform_stack(int64_t rows, int64_t columns, const Stack<const float> from,
                                const Stack<float> to) {
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector(columns, [&](int64_t column, int64_t count) HWY_ATTR {
      Vector x[Matrix::from];
      Vector y[Matrix::to];
      HWY_UNROLL(6)
      for (int i = 0; i < Matrix::from; ++i) {
        x[i] = from.matrices[i] != nullptr
                   ? load_up_to(Tag(), from.matrices[i] + row * from.row_stride + column, count)
                   : hn::Zero(Tag());
      }
      Matrix::apply(x, y);
      HWY_UNROLL(6)
      for (int i = 0; i < Matrix::to; ++i) {
        if (to.matrices[i] != nullptr) {
          store_up_to(y[i], Tag(), to.matrices[i] + row * to.row_stride + column, count);
        }
      }
    });
  }
}

// Those from `first` on that the block has.
template <class T>
Stack<T> planes_from(const Block& block, int64_t first, const Slab& planes) {
  Stack<T> stack{{}, planes.row_stride};
  for (int64_t i = 0; i < depth_points; ++i) {
    const bool exists =
        first + i >= block.first_plane && first + i < block.first_plane + block.planes;
    stack.matrices[i] = exists ? planes.at(0, block.row_of(first + i)) : nullptr;
  }
  return stack;
}

template <class T>
Stack<T> points_of(const Block& block, int64_t plane, const Slab& points) {
  Stack<T> stack{{}, points.row_stride};
  for (int64_t i = 0; i < depth_points; ++i) {
    stack.matrices[i] = points.at(i, plane / usual_tile * block.tiles);
  }
  return stack;
}

template <class T>
Stack<T> one_after_another(T* first, int64_t count, int64_t matrices, bool reversed = false) {
  Stack<T> stack;
  for (int64_t i = 0; i < matrices; ++i) {
    stack.matrices[i] = first + (reversed ? matrices - 1 - i : i) * count;
  }
  return stack;
}

void inputs_to_points(const Problem& problem, const Block& block, int64_t columns,
                      const Slab& planes, const Slab& points) {
  for (int64_t plane = 0; plane < block.planes; plane += usual_tile) {
    const int64_t first = block.first_plane + plane - problem.front;
    transform_stack<FromInputs<usual_tile>>(
        block.tiles, columns, planes_from<const float>(problem.inputs_of(block), first, planes),
        points_of<float>(block, plane, points));
  }
}

void gradients_to_points(const Block& block, int64_t columns, const Slab& planes,
                         const Slab& points) {
  for (int64_t plane = 0; plane < block.planes; plane += usual_tile) {
    transform_stack<FromGradients<usual_tile>>(
        block.tiles, columns, planes_from<const float>(block, block.first_plane + plane, planes),
        points_of<float>(block, plane, points));
  }
}

void points_to_results(const Block& block, int64_t columns, const Slab& points,
                       const Slab& planes) {
  for (int64_t plane = 0; plane < block.planes; plane += usual_tile) {
    transform_stack<ToResults<usual_tile>>(
        block.tiles, columns, points_of<const float>(block, plane, points),
        planes_from<float>(block, block.first_plane + plane, planes));
  }
}

void taps_to_points(int64_t count, bool flipped, const float* taps, float* points) {
  transform_stack<FromFilters<usual_tile>>(1, count,
                                           one_after_another(taps, count, filter_side, flipped),
                                           one_after_another(points, count, depth_points, flipped));
}

void points_to_taps(int64_t count, const float* points, float* taps) {
  transform_stack<ToFilters<usual_tile>>(1, count, one_after_another(points, count, depth_points),
                                         one_after_another(taps, count, filter_side));
}

}  // namespace cpu::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu::winograd {

HWY_EXPORT(inputs_to_points);
HWY_EXPORT(gradients_to_points);
HWY_EXPORT(points_to_results);
HWY_EXPORT(taps_to_points);
HWY_EXPORT(points_to_taps);

void inputs_to_points(const Problem& problem, const Block& block, int64_t columns,
                      const Slab& planes, const Slab& points) {
  HWY_DYNAMIC_DISPATCH(inputs_to_points)(problem, block, columns, planes, points);
}

void gradients_to_points(const Block& block, int64_t columns, const Slab& planes,
                         const Slab& points) {
  HWY_DYNAMIC_DISPATCH(gradients_to_points)(block, columns, planes, points);
}

void points_to_results(const Block& block, int64_t columns, const Slab& points,
                       const Slab& planes) {
  HWY_DYNAMIC_DISPATCH(points_to_results)(block, columns, points, planes);
}

void taps_to_points(int64_t count, bool flipped, const float* taps, float* points) {
  HWY_DYNAMIC_DISPATCH(taps_to_points)(count, flipped, taps, points);
}

void points_to_taps(int64_t count, const float* points, float* taps) {
  HWY_DYNAMIC_DISPATCH(points_to_taps)(count, points, taps);
}

}  // namespace cpu::winograd
#endif
