// Conversions between types and strides. Where the two tensors are contiguous along different
// loops, those two form the blocks, which are small enough to be transposed in cache.
#include "plugins/backends/cpu/blocks.hpp"
#include "plugins/backends/cpu/kernels.hpp"

namespace cpu {
namespace {

constexpr size_t of_y = 0;
constexpr size_t of_x = 1;
constexpr int64_t transposed_columns = 32;
constexpr int64_t transposed_elements = 2048;
// A loop over fewer elements costs more than it moves.
constexpr int64_t shortest_loop = 4;

void swap_loops(engine::Loops& loops, size_t first, size_t second) {
  std::swap(loops.lengths[first], loops.lengths[second]);
  for (pb::Shape& strides : loops.strides) {
    std::swap(strides[first], strides[second]);
  }
}

Blocks blocks_of(const engine::Convert& op) {
  engine::Loops loops = engine::loops_over({op.y, op.x});
  const size_t last = loops.lengths.size() - 1;
  const pb::Shape& strides = loops.strides[of_x];
  const auto along = static_cast<size_t>(std::ranges::find(strides, 1) - strides.begin());
  const bool transposes = along < last && strides[last] > 1;
  if (transposes) {
    swap_loops(loops, along, last - 1);
  }
  if (last > 0 && loops.lengths[last] < std::min(shortest_loop, loops.lengths[last - 1])) {
    swap_loops(loops, last - 1, last);
    return {loops, transposed_elements / shortest_loop, transposed_elements};
  }
  return transposes ? Blocks(loops, transposed_columns, transposed_elements)
                    : Blocks(loops, grain, grain);
}

}  // namespace

Kernel make_kernel(const engine::Convert& op) {
  const auto run = [op, blocks = blocks_of(op),
                    copy = block_copy(op.x.type, op.y.type)](const Frame& frame) {
    const auto copy_blocks = [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        std::array<int64_t, 2> offsets{};
        const auto [rows, columns] = blocks.locate(block, offsets.data());
        copy(frame.at<std::byte>(op.x) + offsets[of_x] * pb::size_of(op.x.type),
             blocks.strides(of_x),
             frame.at<std::byte>(op.y) + offsets[of_y] * pb::size_of(op.y.type),
             blocks.strides(of_y), rows, columns, op.scale);
      }
    };
    pb::parallel_ranges(frame.context, blocks.count(), grain / blocks.most_elements(), copy_blocks);
  };
  return {"convert", run};
}

}  // namespace cpu
