// Checksums and memory patterns. Threads loop over the grid, and a block adds its count with one
// atomic. Integers sum alike in any order.
#include "core/base/numeric/checksum.hpp"
#include "plugins/backends/cuda/kernels/lanes.cuh"

namespace gpu {
namespace {

using Count = unsigned long long;  // as atomicAdd takes it
constexpr int64_t most_integrity_blocks = 1024;

__device__ void add_over_block(Count own, uint64_t* total) {
  own = pb::cuda::block_sum(own);
  if (threadIdx.x == 0 && own != 0) {
    atomicAdd(reinterpret_cast<Count*>(total), own);
  }
}

// The bytes after the packs count as a word each.
__global__ void checksum_kernel(const void* source, int64_t packs, int64_t bytes, uint64_t* sum) {
  await_previous_kernel();
  constexpr int words = widest_lanes<uint32_t>;
  Count own = 0;
#pragma unroll 4
  for (int64_t i = first_index(); i < packs; i += index_stride()) {
    const auto pack = Pack<uint32_t, words>::load(static_cast<const uint32_t*>(source) + i * words);
    PB_UNROLL
    for (int n = 0; n < words; ++n) {
      own += plugbench::checksum_term(pack.lanes[n], i * words + n);
    }
  }
  for (int64_t i = packs * pack_bytes + first_index(); i < bytes; i += index_stride()) {
    own += plugbench::checksum_term(static_cast<const uint8_t*>(source)[i], i);
  }
  add_over_block(own, sum);
}

__global__ void pattern_kernel(engine::PatternPass pass) {
  await_previous_kernel();
  Count wrong = 0;
  for (int64_t i = first_index(); i < pass.count; i += index_stride()) {
    if (pass.expected != engine::PatternPass::none) {
      wrong += pass.words[i] != engine::pattern_word(pass.expected, pass.first_index + i) ? 1 : 0;
    }
    pass.words[i] = engine::pattern_word(pass.next, pass.first_index + i);
  }
  add_over_block(wrong, pass.wrong_words);
}

}  // namespace

void queue_checksum(const PbContext& context, const void* source, uint64_t bytes, uint64_t* sum) {
  const auto count = static_cast<int64_t>(bytes);
  const bool is_aligned = reinterpret_cast<uintptr_t>(source) % pack_bytes == 0;
  queue_kernel(context, checksum_kernel, grid_for(count / pack_bytes / 4, most_integrity_blocks),
               source, is_aligned ? count / pack_bytes : 0, count, sum);
}

void queue_pattern_pass(const PbContext& context, const engine::PatternPass& pass) {
  queue_kernel(context, pattern_kernel, grid_for(pass.count / 16, most_integrity_blocks), pass);
}

}  // namespace gpu
