// Kernels that move values: conversions, slices, dropout and gather.
//
// A conversion whose two sides run along different axes goes through a 32 by 32 tile of shared
// memory, so that both are read and written in rows. Where one of those axes is short, as are a
// picture's channels, most of a tile would be empty, and a plain gather reads only a few rows at
// once anyway.
#include "plugins/backends/cuda/kernels/lookup.cuh"

namespace gpu {
namespace {

constexpr int tile = 32;
constexpr int64_t least_tiled_side = 16;

__global__ void convert_kernel(int64_t count, float scale, const __grid_constant__ View x,
                               const __grid_constant__ View y) {
  await_previous_kernel();
  for (int64_t first = first_index() * quad; first < count; first += index_stride() * quad) {
    Floats<quad> values = x.load(first, count);
    PB_UNROLL
    for (float& value : values.lanes) {
      value *= scale;
    }
    y.store(first, count, values);
  }
}

// For results that a float cannot hold.
__global__ void exact_convert_kernel(int64_t count, double scale, bool in_integers,
                                     const __grid_constant__ View x,
                                     const __grid_constant__ View y) {
  await_previous_kernel();
  for (int64_t i = first_index(); i < count; i += index_stride()) {
    const int64_t from = x.walk.offset(i);
    const int64_t to = y.walk.offset(i);
    if (in_integers) {
      y.array.set(to, x.array.get<int64_t>(from));
    } else {
      y.array.set(to, scale * x.array.get<double>(from));
    }
  }
}

// Matrices that are row-major in x, and column-major in y.
struct Transposition {
  int64_t matrices;
  int64_t rows;
  int64_t columns;
  int64_t x_row_stride;
  int64_t y_column_stride;
  Walk x_matrices;
  Walk y_matrices;
};

__global__ void transpose_kernel(const __grid_constant__ Transposition shape, float scale, Array x,
                                 Array y) {
  await_previous_kernel();
  constexpr unsigned rows_at_once = block_threads / tile;
  // One more column, so that a column's values lie in different banks.
  __shared__ float staged[tile][tile + 1];
  const int64_t tiles_across = (shape.columns + tile - 1) / tile;
  const int64_t tiles_down = (shape.rows + tile - 1) / tile;
  const unsigned lane = threadIdx.x % tile;
  for (int64_t i = blockIdx.x; i < shape.matrices * tiles_down * tiles_across; i += gridDim.x) {
    const int64_t matrix = i / tiles_across / tiles_down;
    const int64_t top = i / tiles_across % tiles_down * tile;
    const int64_t left = i % tiles_across * tile;
    const int64_t from = shape.x_matrices.offset(matrix) + left + lane;
    x.as_any_type([&](const auto* values) {
      for (unsigned k = threadIdx.x / tile; k < tile; k += rows_at_once) {
        if (top + k < shape.rows && left + lane < shape.columns) {
          staged[k][lane] = scale * converted<float>(values[from + (top + k) * shape.x_row_stride]);
        }
      }
    });
    __syncthreads();
    const int64_t to = shape.y_matrices.offset(matrix) + top + lane;
    for (unsigned k = threadIdx.x / tile; k < tile; k += rows_at_once) {
      if (left + k < shape.columns && top + lane < shape.rows) {
        y.store<1>(to + (left + k) * shape.y_column_stride, {{staged[lane][k]}});
      }
    }
    __syncthreads();
  }
}

// The loops are over y and then x.
std::optional<Transposition> transposition_of(const engine::Loops& loops) {
  const pb::Shape& in_y = loops.strides[0];
  const pb::Shape& in_x = loops.strides[1];
  const auto across = static_cast<size_t>(std::ranges::find(in_x, 1) - in_x.begin());
  if (in_y.back() != 1 || in_x.back() <= 1 || across == in_x.size() ||
      std::min(loops.lengths[across], loops.lengths.back()) < least_tiled_side) {
    return std::nullopt;
  }
  pb::Shape outer = loops.lengths;
  outer[across] = outer.back() = 1;
  return Transposition{pb::element_count(outer),
                       loops.lengths.back(),
                       loops.lengths[across],
                       in_x.back(),
                       in_y[across],
                       Walk(outer, in_x),
                       Walk(outer, in_y)};
}

// Values that keep their type move as bits, in units of up to 16 bytes. This calls `body` with a
// unit that is all ones.
template <class Body>
__device__ void with_unit(int64_t bytes, const Body& body) {
  if (bytes == 16) {
    body(pb::cuda::Pack<uint32_t, 4>{{~0U, ~0U, ~0U, ~0U}});
  } else if (bytes == 8) {
    body(~uint64_t{0});
  } else if (bytes == 4) {
    body(~0U);
  } else if (bytes == 2) {
    body(uint16_t{0xffff});
  } else {
    body(uint8_t{0xff});
  }
}

// The most elements in one unit. A power of two divides several numbers exactly if it divides their
// bitwise or, which is what `counts` is.
int64_t unit_elements(PbType type, int64_t counts) {
  return int64_t{1} << std::countr_zero(static_cast<uint64_t>(counts | 16 / pb::size_of(type)));
}

// Moves a copy's target by a number of steps that only the device knows.
struct Displacement {
  const int64_t* steps;  // null for none
  int64_t most_steps;
  int64_t units_in_step;
};

__global__ void copy_kernel(int64_t units, int64_t unit_bytes, const __grid_constant__ Walk from,
                            const void* x, const __grid_constant__ Walk to, void* y,
                            Displacement displacement) {
  await_previous_kernel();
  const int64_t steps = displacement.steps != nullptr ? *displacement.steps : 0;
  if (steps < 0 || steps > displacement.most_steps) {
    return;
  }
  for (int64_t i = first_index(); i < units; i += index_stride()) {
    const int64_t source = from.offset(i);
    const int64_t target = to.offset(i) + steps * displacement.units_in_step;
    with_unit(unit_bytes, [&]<class Unit>(Unit /*ones*/) {
      static_cast<Unit*>(y)[target] = static_cast<const Unit*>(x)[source];
    });
  }
}

// The target starts up to `most_steps` times `step` elements after y.
Kernel copy_of(const std::string& name, const Tensor& x, const Tensor& y, const Tensor& steps = {},
               int64_t most_steps = 0, int64_t step = 0) {
  engine::Loops loops = engine::loops_over({y, x});
  const bool has_runs = loops.strides[0].back() == 1 && loops.strides[1].back() == 1;
  int64_t counts = x.offset | y.offset | step | (has_runs ? loops.lengths.back() : 1);
  for (size_t loop = 0; loop + 1 < loops.lengths.size(); ++loop) {
    counts |= loops.strides[0][loop] | loops.strides[1][loop];
  }
  const int64_t unit = unit_elements(x.type, counts);
  for (size_t loop = 0; loop + 1 < loops.lengths.size(); ++loop) {
    loops.strides[0][loop] /= unit;
    loops.strides[1][loop] /= unit;
  }
  loops.lengths.back() /= unit;
  const Walk to(loops.lengths, loops.strides[0]);
  const Walk from(loops.lengths, loops.strides[1]);
  const int64_t units = y.count() / unit;
  return {name, [=](const Frame& frame) {
            queue_kernel(frame.context, copy_kernel, grid_for(units), units,
                         unit * pb::size_of(x.type), from, frame.at(x), to, frame.at(y),
                         Displacement{frame.at<int64_t>(steps), most_steps, step / unit});
          }};
}

template <class T, int N>
__global__ void dropout_kernel(engine::Extent extent, float rate, pb::Random random,
                               int64_t first_logical, const PbStepState* state, const T* x, T* y) {
  await_previous_kernel();
  const pb::Random draws = random.fork(state->step);
  const int64_t lane_stride = extent.channels_last ? extent.positions : 1;
  const float scale = 1 / (1 - rate);
  for (int64_t i = first_index() * N; i < extent.count(); i += index_stride() * N) {
    const int64_t logical = first_logical + extent.logical(i);
    Floats<N> values = load<N>(x + i);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      values.lanes[n] *= draws.uniform(logical + n * lane_stride) >= rate ? scale : 0;
    }
    store(values, y + i);
  }
}

__global__ void gather_kernel(Lookup lookup, int64_t units, int64_t unit_bytes,
                              const int64_t* indices, const void* x, void* y) {
  await_previous_kernel();
  for (int64_t i = first_index(); i < units; i += index_stride()) {
    const int64_t line = lookup.width.wide_quotient(i);
    const int64_t outer = lookup.count.wide_quotient(line);
    const int64_t row = lookup.row_of(indices[line - outer * lookup.count.value()]);
    const int64_t source = i + (outer * lookup.length.value() + row - line) * lookup.width.value();
    // All ones are NaN in every real type.
    with_unit(unit_bytes, [&]<class Unit>(Unit value) {
      if (row < lookup.length.value()) {
        value = static_cast<const Unit*>(x)[source];
      }
      static_cast<Unit*>(y)[i] = value;
    });
  }
}

}  // namespace

Kernel make_kernel(const engine::Convert& op) {
  const engine::Loops loops = engine::loops_over({op.y, op.x});
  if (op.x.type == op.y.type && op.scale == 1 && loops.strides[0].back() == 1 &&
      loops.strides[1].back() == 1) {
    return copy_of("copy", op.x, op.y);
  }
  const int64_t count = op.y.count();
  const View y(op.y, loops, 0);
  const View x(op.x, loops, 1);
  const std::optional<Transposition> tiled = transposition_of(loops);
  return {"convert", [=](const Frame& frame) {
            const auto scale = static_cast<float>(op.scale);
            if (!is_compute_type(op.y.type)) {
              queue_kernel(frame.context, exact_convert_kernel, grid_for(count), count, op.scale,
                           op.scale == 1 && !engine::is_real(op.x.type), x.at(frame.at(op.x)),
                           y.at(frame.at(op.y)));
            } else if (tiled) {
              queue_kernel(frame.context, transpose_kernel, grid_for_quads(count), *tiled, scale,
                           array_of(frame, op.x), array_of(frame, op.y));
            } else {
              queue_kernel(frame.context, convert_kernel, grid_for_quads(count), count, scale,
                           x.at(frame.at(op.x)), y.at(frame.at(op.y)));
            }
          }};
}

Kernel make_kernel(const engine::WriteSlice& op) {
  return copy_of("write slice", op.x,
                 op.y.viewed(op.x.shape, engine::row_major_strides(op.y.shape)), op.first,
                 op.y.shape[2] - op.x.shape[2], op.y.shape[3]);
}

Kernel make_kernel(const engine::Dropout& op) {
  engine::Extent extent = op.x.extent();
  extent.channels_last = !op.x.is_in(engine::Layout::planar);
  return {"dropout", [op, extent](const Frame& frame) {
            const int64_t run = extent.channels_last ? extent.channels : extent.count();
            with_lanes(op.x.type, run, [&](auto lanes) {
              using T = typename decltype(lanes)::Type;
              constexpr int n = decltype(lanes)::count;
              queue_kernel(frame.context, dropout_kernel<T, n>, grid_for(extent.count() / n),
                           extent, op.rate, op.random, op.first_index, frame.context.state,
                           frame.at<T>(op.x), frame.at<T>(op.y));
            });
          }};
}

Kernel make_kernel(const engine::Gather& op) {
  const int64_t unit = unit_elements(op.x.type, op.x.shape[2] | op.x.offset | op.y.offset);
  const int64_t units = op.y.count() / unit;
  return {"gather", [=, lookup = Lookup(op.x, op.indices, unit)](const Frame& frame) {
            queue_kernel(frame.context, gather_kernel, grid_for(units), lookup, units,
                         unit * pb::size_of(op.x.type), frame.at<int64_t>(op.indices),
                         frame.at(op.x), frame.at(op.y));
          }};
}

}  // namespace gpu
