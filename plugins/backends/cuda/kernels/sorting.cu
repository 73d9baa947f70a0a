// Kernels that sort: the scatters and top_k. Each launch joins 16 sorted runs. No two items are
// equal, so an item's place among those runs is the number of items before it in each of them.
//
// A scatter sorts its indices, and then each element of the result takes its own terms in their
// order. So it needs no atomics and no clearing, and gives the same bits in every run.
#include "plugins/backends/cuda/kernels/lookup.cuh"

namespace gpu {
namespace {

constexpr int64_t merged_runs = 16;

// The first place from `first` to `end` for which `is_before` does not hold.
template <class IsBefore>
__device__ int64_t partition_point(int64_t first, int64_t end, const IsBefore& is_before) {
  while (first < end) {
    const int64_t middle = (first + end) / 2;
    if (is_before(middle)) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  return first;
}

// Where the item at `at` goes, of `count` items that are sorted in runs of this length.
template <class IsBefore>
__device__ int64_t merged_place(int64_t at, int64_t count, int64_t run, const IsBefore& is_before) {
  const int64_t start = at - at % (run * merged_runs);
  int64_t place = start;
#pragma unroll 1
  for (int64_t first = start; first < start + run * merged_runs && first < count; first += run) {
    place += partition_point(first, first + run < count ? first + run : count, is_before) - first;
  }
  return place;
}

// A key is an index's row times the count, plus its own place. Runs of one come from the indices.
__global__ void merge_kernel(Lookup lookup, int64_t run, const int64_t* source, int64_t* keys) {
  await_previous_kernel();
  const int64_t count = lookup.count.value();
  const auto key_at = [&](int64_t at) {
    return run == 1 ? lookup.row_of(source[at]) * count + at : source[at];
  };
  for (int64_t i = first_index(); i < count; i += index_stride()) {
    const int64_t key = key_at(i);
    keys[merged_place(i, count, run, [&](int64_t at) { return key_at(at) < key; })] = key;
  }
}

uint64_t bytes_for_keys(const Lookup& lookup) {
  const int64_t count = lookup.count.value();
  if (lookup.length.value() >= INT64_MAX / count - 1) {
    throw pb::Unsupported("the GPU cannot sort " + std::to_string(count) + " indices into " +
                          std::to_string(lookup.length.value()) + " rows");
  }
  return 2 * sizeof(int64_t) * count;
}

// Gives the address in the workspace at which the keys will be.
const int64_t* queue_sort(const Frame& frame, const Lookup& lookup, const Tensor& indices) {
  const int64_t count = lookup.count.value();
  const int64_t* sorted = frame.at<int64_t>(indices);
  int64_t* keys = frame.workspace<int64_t>();
  int64_t* spare = keys + count;
  for (int64_t run = 1; run == 1 || run < count; run *= merged_runs) {
    queue_kernel(frame.context, merge_kernel, grid_for(count), lookup, run, sorted, keys);
    sorted = keys;
    std::swap(keys, spare);
  }
  return sorted;
}

// An index that is out of range sorts last, and voids the whole result.
__device__ bool are_in_range(const Lookup& lookup, const int64_t* keys) {
  return keys[lookup.count.value() - 1] < lookup.length.value() * lookup.count.value();
}

// Calls `body` with the place of each index that names this row, in order.
template <class Body>
__device__ void for_each_source(const int64_t* keys, int64_t count, int64_t row, const Body& body) {
  const int64_t least = row * count;
#pragma unroll 1
  for (int64_t at = partition_point(0, count, [&](int64_t k) { return keys[k] < least; });
       at < count && keys[at] < least + count; ++at) {
    body(keys[at] - least);
  }
}

template <int N>
__global__ void scatter_add_kernel(Lookup lookup, int64_t packs, const int64_t* keys, Array x,
                                   const float* addend, float* y) {
  await_previous_kernel();
  const int64_t count = lookup.count.value();
  const int64_t width = lookup.width.value();
  const float start = are_in_range(lookup, keys) ? 0 : NAN;
  for (int64_t i = first_index(); i < packs; i += index_stride()) {
    const int64_t line = lookup.width.wide_quotient(i);
    const int64_t outer = lookup.length.wide_quotient(line);
    Floats<N> sum;
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      sum.lanes[n] = start;
    }
    if (addend != nullptr) {
      add(sum, load<N>(addend + i * N));
    }
    for_each_source(keys, count, line - outer * lookup.length.value(), [&](int64_t source) {
      add(sum, x.load<N>((i + (outer * count + source - line) * width) * N));
    });
    store(sum, y + i * N);
  }
}

__global__ void scatter_kernel(Lookup lookup, engine::Function combine, const int64_t* keys,
                               Array x, Array updates, Array y) {
  await_previous_kernel();
  const int64_t width = lookup.width.value();
  const bool is_valid = are_in_range(lookup, keys);
  const double mark = y.type.code == PB_TYPE_INT ? -1 : NAN;
  for (int64_t i = first_index(); i < lookup.length.value() * width; i += index_stride()) {
    const int64_t row = lookup.width.wide_quotient(i);
    auto held = x.get<double>(i);
    for_each_source(keys, lookup.count.value(), row, [&](int64_t source) {
      held = engine::combined(combine, held, updates.get<double>(i + (source - row) * width));
    });
    y.set(i, is_valid ? held : mark);
  }
}

// Joins runs of each row's columns, and keeps the first `kept` of the row. Runs of one are the
// columns themselves.
__global__ void merge_columns_kernel(int64_t rows, int64_t columns, int64_t run, Array x,
                                     const int64_t* source, int64_t kept, int64_t* sorted) {
  await_previous_kernel();
  for (int64_t i = first_index(); i < rows * columns; i += index_stride()) {
    const int64_t row = i / columns;
    const int64_t first = row * columns;
    const auto column_at = [&](int64_t at) { return run == 1 ? at : source[first + at]; };
    const int64_t column = column_at(i - first);
    const auto value = x.get<double>(first + column);
    const int64_t place = merged_place(i - first, columns, run, [&](int64_t at) {
      const int64_t other = column_at(at);
      return engine::comes_before(x.get<double>(first + other), other, value, column);
    });
    if (place < kept) {
      sorted[row * kept + place] = column;
    }
  }
}

}  // namespace

Kernel make_kernel(const engine::ScatterAdd& op) {
  const int64_t lanes =
      (op.y.shape[2] | op.x.offset | op.y.offset | op.addend.offset) % quad == 0 ? quad : 1;
  const Lookup lookup(op.y, op.indices, lanes);
  const auto run = [=](const Frame& frame) {
    const int64_t* keys = queue_sort(frame, lookup, op.indices);
    const int64_t packs = op.y.count() / lanes;
    queue_kernel(frame.context, lanes == quad ? scatter_add_kernel<quad> : scatter_add_kernel<1>,
                 grid_for(packs), lookup, packs, keys, array_of(frame, op.x),
                 frame.at<float>(op.addend), frame.at<float>(op.y));
  };
  return {"sort, then scatter add", run, bytes_for_keys(lookup)};
}

Kernel make_kernel(const engine::Scatter& op) {
  const Lookup lookup(op.y.reshaped({1, op.y.shape[0], op.y.shape[1]}), op.indices, 1);
  const auto run = [=](const Frame& frame) {
    const int64_t* keys = queue_sort(frame, lookup, op.indices);
    queue_kernel(frame.context, scatter_kernel, grid_for(op.y.count()), lookup, op.combine, keys,
                 array_of(frame, op.x), array_of(frame, op.updates), array_of(frame, op.y));
  };
  return {"sort, then scatter", run, bytes_for_keys(lookup)};
}

Kernel make_kernel(const engine::TopK& op) {
  const int64_t columns = op.x.shape[1];
  const int64_t count = op.x.count();
  const auto merge = [=](const Frame& frame) {
    int64_t* source = frame.workspace<int64_t>();
    int64_t* spare = source + count;
    for (int64_t run = 1; run == 1 || run < columns; run *= merged_runs) {
      const bool is_last = run * merged_runs >= columns;
      queue_kernel(frame.context, merge_columns_kernel, grid_for(count), op.x.shape[0], columns,
                   run, array_of(frame, op.x), static_cast<const int64_t*>(source),
                   is_last ? op.y.shape[1] : columns, is_last ? frame.at<int64_t>(op.y) : spare);
      std::swap(source, spare);
    }
  };
  return {"top k by sorting", merge, 2 * sizeof(int64_t) * count};
}

}  // namespace gpu
