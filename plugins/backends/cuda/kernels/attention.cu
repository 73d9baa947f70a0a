// While decoding, a row is one query of one head. A block takes up to 4 rows that share a key head,
// and a tile of 128 keys, so that it reads those keys and values once. Each thread scores one key,
// and then teams of threads, each as wide as a value, sum the weighted values.
//
// The grid covers the whole cache, and blocks past the keys that exist leave at once. The others
// put their sums in the workspace and count themselves in. The last to arrive for some rows joins
// their tiles in a fixed order, and wraps the counter back to zero.
#include "plugins/backends/cuda/kernels/attention.hpp"
#include "plugins/backends/cuda/kernels/view.cuh"

namespace gpu {
namespace {

constexpr int tile_keys = 128;
constexpr int tile_warps = tile_keys / warp_threads;
constexpr int tile_rows = 4;
constexpr int most_head_width = tile_keys * quad;
constexpr int64_t most_decoded_queries = 8;
constexpr int64_t most_key_tiles = 65535;
// A power of two, so that it absorbs a score, and a change of the exponential's base is exact.
constexpr float hidden_bias = -0x1p100F;

// A view of [batch, heads, tokens, any].
struct HeadView {
  Array array;
  int64_t sample_stride = 0, head_stride = 0, token_stride = 0, last_stride = 0;

  HeadView(const Frame& frame, const Tensor& tensor) : array(array_of(frame, tensor)) {
    if (tensor) {
      const pb::Shape strides = tensor.strides();
      sample_stride = strides[0];
      head_stride = strides[1];
      token_stride = strides[2];
      last_stride = strides[3];
    }
  }
  [[nodiscard]] __device__ int64_t at(int64_t sample, int64_t head, int64_t token) const {
    return sample * sample_stride + head * head_stride + token * token_stride;
  }
};

// Which keys each query sees.
struct Visibility {
  HeadView mask;
  const int64_t* key_count;
  int64_t queries, keys;
  bool causal;

  Visibility(const Frame& frame, const engine::Attention& op)
      : mask(frame, op.mask),
        key_count(frame.at<int64_t>(op.key_count)),
        queries(op.q.shape[2]),
        keys(op.k.shape[2]),
        causal(op.causal) {}

  // A count that is out of range must not lead outside the operands.
  [[nodiscard]] __device__ int64_t existing_keys() const {
    const int64_t count = key_count != nullptr ? *key_count : keys;
    return count < 1 ? 1 : count < keys ? count : keys;
  }
  // What is added to a score, which is -infinity for one that is hidden.
  [[nodiscard]] __device__ float bias(int64_t sample, int64_t head, int64_t query,
                                      int64_t key) const {
    if (key >= existing_keys() - (causal ? queries - 1 - query : 0)) {
      return -INFINITY;
    }
    if (mask.array.data == nullptr) {
      return 0;
    }
    const int64_t at = mask.at(sample, head, query) + key * mask.last_stride;
    if (mask.array.type.bits == 8) {
      return static_cast<const uint8_t*>(mask.array.data)[at] != 0 ? 0 : -INFINITY;
    }
    return static_cast<const float*>(mask.array.data)[at];
  }
};

struct Decoding {
  HeadView q, k, v, y;
  Visibility visibility;
  float scale;
  int key_width, value_width;
  int key_heads, group_heads, queries;
  int row_tiles;  // for each key head
  // For each block and row: the weighted sum of the values, the largest score and the weights' sum.
  float* partials;
  unsigned* counters;
};

// The rows of a block. Those past the last repeat it.
struct DecodedRows {
  int sample, key_head, first, count;

  __device__ explicit DecodedRows(const Decoding& op)
      : sample(static_cast<int>(blockIdx.x) / op.row_tiles / op.key_heads),
        key_head(static_cast<int>(blockIdx.x) / op.row_tiles % op.key_heads),
        first(static_cast<int>(blockIdx.x) % op.row_tiles * tile_rows),
        count(op.group_heads * op.queries - first) {
    count = count < tile_rows ? count : tile_rows;
  }
  [[nodiscard]] __device__ int head(const Decoding& op, int row) const {
    return key_head * op.group_heads + (first + row) / op.queries;
  }
  [[nodiscard]] __device__ int query(const Decoding& op, int row) const {
    return (first + row) % op.queries;
  }
  [[nodiscard]] __device__ static float* partial(const Decoding& op, int row, unsigned key_tile) {
    return op.partials +
           ((int64_t{blockIdx.x} * tile_rows + row) * gridDim.y + key_tile) * (op.value_width + 2);
  }
};

__device__ float weight_of(float score, float largest) {
  return score == -INFINITY ? 0 : expf(score - largest);
}

// The products of one key with the block's queries.
template <int N>
__device__ Floats<tile_rows> score_key(const Decoding& op, const float* queries, int64_t at) {
  Floats<tile_rows> scores{};
  op.k.array.as_compute_type([&](const auto* keys) {
#pragma unroll 4
    for (int column = 0; column < op.key_width; column += N) {
      const Floats<N> key = load<N>(keys + at + column);
      PB_UNROLL
      for (int i = 0; i < N * tile_rows; ++i) {
        scores.lanes[i % tile_rows] += key.lanes[i / tile_rows] * queries[column * tile_rows + i];
      }
    }
  });
  return scores;
}

// Leaves each team's sums in `sums`, as [team, column, row], and returns the number of teams.
template <int N>
__device__ int sum_values(const Decoding& op, const float* weights, int64_t first_value, int keys,
                          float* sums) {
  const int packs = op.value_width / N;
  const int teams = packs < tile_keys ? tile_keys / packs : 1;
#pragma unroll 1
  for (int item = static_cast<int>(threadIdx.x); item < teams * packs; item += tile_keys) {
    float own[N * tile_rows] = {};
    op.v.array.as_compute_type([&](const auto* values) {
#pragma unroll 4
      for (int key = item / packs; key < keys; key += teams) {
        const Floats<N> value =
            load<N>(values + first_value + key * op.v.token_stride + int64_t{item % packs} * N);
        PB_UNROLL
        for (int i = 0; i < N * tile_rows; ++i) {
          own[i] += value.lanes[i / tile_rows] * weights[i % tile_rows * tile_keys + key];
        }
      }
    });
    PB_UNROLL
    for (int i = 0; i < N * tile_rows; ++i) {
      sums[item * N * tile_rows + i] = own[i];
    }
  }
  return teams;
}

// Reads from L2, where the other blocks' writes are.
__device__ void join_tiles(const Decoding& op, const DecodedRows& rows, unsigned tiles) {
  const int width = op.value_width;
#pragma unroll 1
  for (int i = static_cast<int>(threadIdx.x); i < rows.count * width; i += tile_keys) {
    const int row = i / width;
    float largest = -INFINITY;
    for (unsigned part = 0; part < tiles; ++part) {
      largest = fmaxf(largest, __ldcg(DecodedRows::partial(op, row, part) + width));
    }
    float sum = 0;
    float total = 0;
    for (unsigned part = 0; part < tiles; ++part) {
      const float* partial = DecodedRows::partial(op, row, part);
      const float weight = weight_of(__ldcg(partial + width), largest);
      sum += weight * __ldcg(partial + i % width);
      total += weight * __ldcg(partial + width + 1);
    }
    op.y.array.store<1>(op.y.at(rows.sample, rows.head(op, row), rows.query(op, row)) + i % width,
                        {{total == 0 ? 0 : sum / total}});
  }
}

template <int N>
__global__ void __launch_bounds__(tile_keys, 1)
    decoding_kernel(const __grid_constant__ Decoding op) {
  static_assert(tile_rows == tile_warps, "each warp takes the softmax of one row");
  await_previous_kernel();
  // First the queries, as [column, row], and then the teams' sums.
  __shared__ float staged[most_head_width * tile_rows];
  __shared__ float weights[tile_rows * tile_keys];
  __shared__ bool is_last;
  const int64_t existing = op.visibility.existing_keys();
  const int64_t first_key = int64_t{blockIdx.y} * tile_keys;
  if (first_key >= existing) {
    return;
  }
  const int keys =
      existing - first_key < tile_keys ? static_cast<int>(existing - first_key) : tile_keys;
  const DecodedRows rows(op);
  const int thread = static_cast<int>(threadIdx.x);
#pragma unroll 1
  for (int i = thread; i < op.key_width * tile_rows; i += tile_keys) {
    const int row = i % tile_rows < rows.count ? i % tile_rows : rows.count - 1;
    const int64_t at = op.q.at(rows.sample, rows.head(op, row), rows.query(op, row));
    staged[i] = op.q.array.load<1>(at + i / tile_rows).lanes[0];
  }
  __syncthreads();

  Floats<tile_rows> scores{};
  if (thread < keys) {
    scores = score_key<N>(op, staged, op.k.at(rows.sample, rows.key_head, first_key + thread));
  }
#pragma unroll 1
  for (int row = 0; row < tile_rows; ++row) {
    const float score = op.scale * shift(scores, 0);
    const float bias = row < rows.count
                           ? op.visibility.bias(rows.sample, rows.head(op, row),
                                                rows.query(op, row), first_key + thread)
                           : -INFINITY;
    weights[row * tile_keys + thread] = bias == -INFINITY ? bias : score + bias;
  }
  __syncthreads();

  const int own_row = thread / static_cast<int>(warp_threads);
  float* own_weights = weights + int64_t{own_row} * tile_keys + thread % warp_threads;
  float largest = -INFINITY;
  for (int key = 0; key < tile_keys; key += warp_threads) {
    largest = fmaxf(largest, own_weights[key]);
  }
  largest = warp_max(largest);
  float total = 0;
  for (int key = 0; key < tile_keys; key += warp_threads) {
    own_weights[key] = weight_of(own_weights[key], largest);
    total += own_weights[key];
  }
  total = pb::cuda::warp_sum(total);
  float* partial = DecodedRows::partial(op, own_row, blockIdx.y);
  if (thread % warp_threads == 0) {
    // A row of NaN has no largest score, and must still count.
    partial[op.value_width] = largest == -INFINITY && total != 0 ? 0 : largest;
    partial[op.value_width + 1] = total;
  }
  __syncthreads();

  const int teams =
      sum_values<N>(op, weights, op.v.at(rows.sample, rows.key_head, first_key), keys, staged);
  __syncthreads();
#pragma unroll 1
  for (int column = thread % static_cast<int>(warp_threads); column < op.value_width;
       column += warp_threads) {
    float sum = 0;
    for (int team = 0; team < teams; ++team) {
      sum += staged[(team * op.value_width + column) * tile_rows + own_row];
    }
    partial[column] = sum;
  }
  __threadfence();
  __syncthreads();

  const auto tiles = static_cast<unsigned>((existing + tile_keys - 1) / tile_keys);
  if (thread == 0) {
    is_last = atomicInc(op.counters + blockIdx.x, tiles - 1) == tiles - 1;
    __threadfence();
  }
  __syncthreads();
  if (is_last) {
    join_tiles(op, rows, tiles);
  }
}

// The rows of a tensor of [batch, heads, queries, any].
struct QueryRows {
  int64_t count;
  Divisor heads, queries;

  explicit QueryRows(const pb::Shape& shape)
      : count(shape[0] * shape[1] * shape[2]), heads(shape[1]), queries(shape[2]) {}

  // Calls body(row, sample, head, query) in every lane of one warp for each.
  template <class Body>
  __device__ void for_each(const Body& body) const {
    for (int64_t row = first_index() / warp_threads; row < count;
         row += index_stride() / warp_threads) {
      const int64_t matrix = queries.wide_quotient(row);
      const int64_t sample = heads.wide_quotient(matrix);
      body(row, sample, matrix - sample * heads.value(), row - matrix * queries.value());
    }
  }
};

__global__ void attention_bias_kernel(QueryRows rows, Visibility visibility, int64_t columns,
                                      float* bias) {
  await_previous_kernel();
  rows.for_each([&](int64_t row, int64_t sample, int64_t head, int64_t query) {
#pragma unroll 1
    for (int64_t key = threadIdx.x % warp_threads; key < columns; key += warp_threads) {
      const float term = visibility.bias(sample, head, query, key);
      // The lowest float, which some masks use, would overflow as the exponential's base changes.
      const float least = term == -INFINITY ? hidden_bias : hidden_bias / 2;
      bias[row * columns + key] = term < least ? least : term;
    }
  });
}

// Most queries see one of the first keys, and end their search there.
__global__ void clear_keyless_kernel(QueryRows rows, Visibility visibility, HeadView y,
                                     int64_t width, float* log_sums) {
  await_previous_kernel();
  const unsigned lane = threadIdx.x % warp_threads;
  rows.for_each([&](int64_t row, int64_t sample, int64_t head, int64_t query) {
#pragma unroll 1
    for (int64_t first = 0; first < visibility.keys; first += warp_threads) {
      if (warp_max(visibility.bias(sample, head, query, first + lane) != -INFINITY ? 1 : 0) > 0) {
        return;
      }
    }
#pragma unroll 1
    for (int64_t column = lane; column < width; column += warp_threads) {
      y.array.store<1>(y.at(sample, head, query) + column, {});
    }
    if (log_sums != nullptr && lane == 0) {
      log_sums[row] = 0;
    }
  });
}

}  // namespace

bool is_decoding(const engine::Attention& op) {
  return op.q.shape[2] <= most_decoded_queries && !op.log_sums && op.dropout.rate == 0 &&
         std::max(op.k.shape[3], op.v.shape[3]) <= most_head_width &&
         op.k.shape[2] <= most_key_tiles * tile_keys && op.q.count() / op.q.shape[3] <= INT32_MAX;
}

Kernel make_decoding_kernel(const engine::Attention& op) {
  const auto length = [](const Tensor& tensor, size_t axis) {
    return static_cast<int>(tensor.shape[axis]);
  };
  const int group_heads = length(op.q, 1) / length(op.k, 1);
  const int row_tiles = (group_heads * length(op.q, 2) + tile_rows - 1) / tile_rows;
  const dim3 blocks(length(op.k, 0) * length(op.k, 1) * row_tiles,
                    (length(op.k, 2) + tile_keys - 1) / tile_keys);
  const bool has_quads = has_rows_aligned_to(op.k, quad) && has_rows_aligned_to(op.v, quad);
  const auto run = [=](const Frame& frame) {
    queue_kernel(frame.context, has_quads ? decoding_kernel<quad> : decoding_kernel<1>,
                 {blocks, dim3(tile_keys)},
                 Decoding{{frame, op.q},
                          {frame, op.k},
                          {frame, op.v},
                          {frame, op.y},
                          {frame, op},
                          static_cast<float>(op.scale),
                          length(op.k, 3),
                          length(op.v, 3),
                          length(op.k, 1),
                          group_heads,
                          length(op.q, 2),
                          row_tiles,
                          frame.workspace<float>(),
                          static_cast<unsigned*>(frame.cache)});
  };
  return {"attention in tiles of keys", run,
          sizeof(float) * blocks.x * blocks.y * tile_rows * (op.v.shape[3] + 2),
          sizeof(unsigned) * blocks.x};
}

void queue_attention_bias(const Frame& frame, const engine::Attention& op, const Tensor& bias) {
  const QueryRows rows(bias.shape);
  queue_kernel(frame.context, attention_bias_kernel, grid_for(rows.count * warp_threads), rows,
               Visibility(frame, op), bias.shape[3], frame.at<float>(bias));
}

void queue_clear_keyless_queries(const Frame& frame, const engine::Attention& op) {
  const QueryRows rows(op.y.shape);
  queue_kernel(frame.context, clear_keyless_kernel, grid_for(rows.count * warp_threads), rows,
               Visibility(frame, op), HeadView(frame, op.y), op.y.shape[3],
               frame.at<float>(op.log_sums));
}

}  // namespace gpu
