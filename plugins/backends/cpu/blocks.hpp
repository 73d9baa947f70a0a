// Nested loops, cut into two-dimensional blocks for a BlockCopy.
#pragma once

#include "plugins/backends/cpu/block_copy.hpp"
#include "plugins/backends/cpu/simd/multiply.hpp"

namespace cpu {

class Blocks {
 public:
  struct Size {
    int64_t rows;
    int64_t columns;
  };

  // The innermost loop gives the columns, and the one around it the rows. A block has at most
  // `most_elements`, and takes several rows only if it can take `most_columns` or the whole of
  // each.
  Blocks(engine::Loops loops, int64_t most_columns, int64_t most_elements)
      : loops_(std::move(loops)) {
    if (loops_.lengths.size() == 1) {
      loops_.lengths.insert(loops_.lengths.begin(), 1);
      for (pb::Shape& strides : loops_.strides) {
        strides.insert(strides.begin(), 0);
      }
    }
    const size_t last = loops_.lengths.size() - 1;
    whole_ = {loops_.lengths[last - 1], loops_.lengths[last]};
    most_.columns = std::min(whole_.columns, most_columns);
    most_.rows = std::min(whole_.rows, most_elements / most_.columns);
    counts_ = loops_.lengths;
    counts_[last - 1] = divide_up(whole_.rows, most_.rows);
    counts_[last] = divide_up(whole_.columns, most_.columns);
  }

  [[nodiscard]] int64_t count() const { return pb::element_count(counts_); }
  [[nodiscard]] int64_t most_elements() const { return most_.rows * most_.columns; }
  [[nodiscard]] Strides strides(size_t tensor) const {
    const pb::Shape& all = loops_.strides[tensor];
    return {all[all.size() - 2], all.back()};
  }

  // Writes where a block starts in each tensor, in elements.
  Size locate(int64_t block, int64_t* offsets) const {
    const size_t last = counts_.size() - 1;
    std::fill_n(offsets, loops_.strides.size(), 0);
    Size size{};
    for (size_t loop = last + 1; loop-- > 0; block /= counts_[loop]) {
      int64_t first = block % counts_[loop];
      if (loop == last) {
        first *= most_.columns;
        size.columns = std::min(most_.columns, whole_.columns - first);
      } else if (loop + 1 == last) {
        first *= most_.rows;
        size.rows = std::min(most_.rows, whole_.rows - first);
      }
      for (size_t tensor = 0; tensor < loops_.strides.size(); ++tensor) {
        offsets[tensor] += first * loops_.strides[tensor][loop];
      }
    }
    return size;
  }

 private:
  engine::Loops loops_;
  Size whole_{};
  Size most_{};
  pb::Shape counts_;  // of blocks, along each loop
};

}  // namespace cpu
