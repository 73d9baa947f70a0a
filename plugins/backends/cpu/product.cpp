#include "plugins/backends/cpu/product.hpp"

#include <cstring>

#include "plugins/backends/cpu/simd/strip.hpp"

namespace cpu {
namespace {

constexpr int64_t strip_rows = 8 * tile_rows;
constexpr int64_t deepest_block = 256;
// So that a task's rows are still in the last-level cache for its next block.
constexpr int64_t most_task_rows = 64 * strip_rows;
// A packed tile of a transposed left operand has this many floats for each step of the depth.
constexpr int64_t packed_tile_rows = 8;
// Rows of a gathered right operand that are put together before they are packed.
constexpr int64_t gathered_rows = 16;
// An operand whose rows are at most so far apart is compact enough to be read where it is.
constexpr int64_t widest_unpacked = 192;
constexpr size_t most_upcoming = 8192;

int64_t block_floats() {
  return second_level_floats() / 2;
}

// The length of each of so many nearly equal parts, as a multiple of `unit`.
int64_t part_of(int64_t length, int64_t parts, int64_t unit) {
  return round_up(divide_up(length, parts), unit);
}

Span part_at(int64_t index, int64_t part, int64_t length) {
  return {index * part, std::min(part, length - index * part)};
}

const float* address_of(const Factor& factor, int64_t row, int64_t column) {
  return factor.values + row * factor.strides.row + column * factor.strides.column;
}

struct Panels {
  float* values;
  int64_t width;
  int64_t stride;
};

void pack_rows(const float* from, int64_t row_stride, Span rows, int64_t columns,
               const Panels& panels) {
  pb::vectorized([=] {
    for (int64_t row = 0; row < rows.count; ++row) {
      const float* source = from + row * row_stride;
      float* target = panels.values + (rows.first + row) * panels.width;
      for (int64_t column = 0; column < columns; target += panels.stride) {
        for (int64_t i = 0; i < panels.width && column < columns;
             i += line_floats, column += line_floats) {
          if (column + line_floats <= columns) {
            std::memcpy(target + i, source + column, line_floats * sizeof(float));
          } else {
            std::copy(source + column, source + columns, target + i);
          }
        }
      }
    }
  });
}

// What lies past the last column is multiplied too, but never stored.
void pack_right(const Factor& right, Span depth, Span columns, const Panels& panels,
                float* staging) {
  if (right.gather) {
    const int64_t stride = odd_lines(columns.count);
    for (int64_t row = 0; row < depth.count; row += gathered_rows) {
      const int64_t count = std::min(gathered_rows, depth.count - row);
      right.gather({depth.first + row, count}, columns, staging, stride);
      pack_rows(staging, stride, {row, count}, columns.count, panels);
    }
  } else if (right.strides.column == 1) {
    pack_rows(address_of(right, depth.first, columns.first), right.strides.row, {0, depth.count},
              columns.count, panels);
  } else {
    for (int64_t i = 0; i * panels.width < columns.count; ++i) {
      const Span panel = part_at(i, panels.width, columns.count);
      copy_floats(address_of(right, depth.first, columns.first + panel.first), right.strides,
                  panels.values + i * panels.stride, {panels.width, 1}, depth.count, panel.count);
    }
  }
}

int64_t packed_tile_stride(int64_t depth) {
  return odd_lines(depth * packed_tile_rows);
}

// For a left operand whose columns are contiguous.
void pack_left(const float* from, int64_t depth_stride, int64_t rows, int64_t depth, float* to) {
  const int64_t tile_stride = packed_tile_stride(depth);
  pb::vectorized([=] {
    for (int64_t k = 0; k < depth; ++k) {
      const float* source = from + k * depth_stride;
      float* target = to + k * packed_tile_rows;
      int64_t row = 0;
      for (; row + packed_tile_rows <= rows; row += tile_rows, target += tile_stride) {
        std::memcpy(target, source + row, packed_tile_rows * sizeof(float));
      }
      if (row + tile_rows <= rows) {
        std::memcpy(target, source + row, tile_rows * sizeof(float));
        row += tile_rows;
        target += tile_stride;
      }
      for (int64_t i = 0; i < tile_rows && row + i < rows; ++i) {
        target[i] = source[row + i];
      }
    }
  });
}

}  // namespace

// A list of the cache lines that are needed next.
class UpcomingLines {
 public:
  // `idle` is in cache already.
  void restart(const float* idle) {
    lines_[0] = idle;
    count_ = 1;
  }
  void add(const float* first, int64_t floats) {
    const auto skew = static_cast<int64_t>(reinterpret_cast<uintptr_t>(first) / sizeof(float) %
                                           size_t{line_floats});
    const size_t count = std::min(static_cast<size_t>(divide_up(skew + floats, line_floats)),
                                  most_upcoming - count_);
    const float** to = lines_.data() + count_;
    for (size_t i = 0; i < count; ++i) {
      to[i] = first - skew + i * line_floats;
    }
    count_ += count;
  }
  void add(const Factor& factor, Span rows, Span columns) {
    if (factor.gather || rows.count <= 0 || columns.count <= 0) {
      return;
    }
    const bool by_rows = factor.strides.column == 1;
    const int64_t runs = by_rows ? rows.count : columns.count;
    const int64_t length = by_rows ? columns.count : rows.count;
    const int64_t stride = by_rows ? factor.strides.row : factor.strides.column;
    const float* first = address_of(factor, rows.first, columns.first);
    if (stride == length) {
      add(first, runs * length);
      return;
    }
    for (int64_t run = 0; run < runs; ++run) {
      add(first + run * stride, length);
    }
  }
  [[nodiscard]] std::span<const float* const> all() const { return {lines_.data(), count_}; }

 private:
  std::array<const float*, most_upcoming> lines_;
  size_t count_ = 0;
};

class Product::Task {
 public:
  Task(const Product& product, const ProductOperands& operands, Span rows, Span columns, float* own)
      : product_(product),
        operands_(operands),
        rows_(rows),
        columns_(columns),
        staging_(own),
        block_(own + product.staging_floats()) {}

  void run(Span depth, const float* packed, int32_t thread) {
    const int64_t blocks = std::max<int64_t>(divide_up(depth.count, product_.block_depth_), 1);
    const auto block_at = [&](int64_t index) {
      const int64_t first = std::min(index, blocks) * depth.count / blocks;
      return Span{depth.first + first, std::min(index + 1, blocks) * depth.count / blocks - first};
    };
    const SplitActivation activation(operands_.activation);
    std::array<int64_t, strip_rows> offsets{};
    for (int64_t index = 0; index < blocks; ++index) {
      const Span block = block_at(index);
      const bool is_first = index == 0;
      const bool is_last = index + 1 == blocks;
      Strip strip{.columns = columns_.count, .depth = block.count};
      strip.right = right_of(block, packed);
      strip.result = operands_.result + columns_.first;
      strip.row_offsets = offsets.data();
      strip.addend = is_first ? in_columns(operands_.addend) : strip.result;
      strip.bias = is_first ? in_columns(operands_.bias) : nullptr;
      strip.activation = is_last ? activation : SplitActivation();
      for (int64_t row = rows_.first; row < rows_.end(); row += strip_rows) {
        const Span rows = strip_from(row);
        strip.rows = rows.count;
        set_left(strip, rows, block);
        locate(rows, offsets.data());
        look_ahead(rows, block, block_at(index + 1), is_first, packed == nullptr);
        for (size_t i = 0; is_last && i < operands_.finish_reads.size(); ++i) {
          add_results(operands_.finish_reads[i], rows);
        }
        strip.upcoming = upcoming_.all();
        multiply_strip(strip);
        for (int64_t i = 0; strip.activation.rest && i < rows.count; ++i) {
          activation.apply_rest(strip.result + offsets[i], columns_.count);
        }
        if (is_last && operands_.finish) {
          operands_.finish(rows, columns_, thread);
        }
      }
    }
  }

 private:
  [[nodiscard]] const float* in_columns(const float* values) const {
    return values != nullptr ? values + columns_.first : nullptr;
  }
  [[nodiscard]] Span strip_from(int64_t row) const {
    return {row, std::min(strip_rows, rows_.end() - row)};
  }

  void locate(Span rows, int64_t* offsets) const {
    if (operands_.locate_rows) {
      operands_.locate_rows(rows, offsets);
      return;
    }
    for (int64_t i = 0; i < rows.count; ++i) {
      offsets[i] = (rows.first + i) * operands_.result_stride;
    }
  }

  [[nodiscard]] Right right_of(Span depth, const float* packed) const {
    const int64_t panel = product_.panel_;
    if (packed != nullptr) {
      const int64_t stride = product_.shape_.depth * panel;
      return {packed + columns_.first / panel * stride + depth.first * panel, panel, stride};
    }
    const Factor& right = operands_.right;
    if (!right.gather && right.strides.column == 1 && right.strides.row <= widest_unpacked &&
        columns_.count % vector_floats() == 0) {
      return {address_of(right, depth.first, columns_.first), right.strides.row, panel};
    }
    const Panels panels{block_, panel, odd_lines(depth.count * panel)};
    pack_right(right, depth, columns_, panels, staging_);
    return {block_, panel, panels.stride};
  }

  void set_left(Strip& strip, Span rows, Span depth) const {
    const Factor& left = operands_.left;
    const auto [row_stride, depth_stride] = left.strides;
    if (left.gather) {
      strip.left = {staging_, odd_lines(depth.count), 1};
      left.gather(rows, depth, staging_, strip.left.row_stride);
    } else if (row_stride == 1 && depth_stride > widest_unpacked) {
      pack_left(address_of(left, rows.first, depth.first), depth_stride, rows.count, depth.count,
                staging_);
      strip.left = {staging_, 1, packed_tile_rows};
      strip.left_tile_stride = packed_tile_stride(depth.count);
      return;
    } else {
      strip.left = {address_of(left, rows.first, depth.first), row_stride, depth_stride};
    }
    strip.left_tile_stride = tile_rows * strip.left.row_stride;
  }

  // The next strip's operands, and this strip's share of the next block.
  void look_ahead(Span rows, Span depth, Span next_depth, bool is_first, bool reads_right) {
    upcoming_.restart(staging_);
    const bool wraps = rows.end() == rows_.end();
    const Span next = strip_from(wraps ? rows_.first : rows.end());
    upcoming_.add(operands_.left, next, wraps ? next_depth : depth);
    const bool stays_in_cache = 2 * rows_.count * columns_.count <= block_floats();
    if (wraps ? next_depth.count > 0 && !stays_in_cache : is_first || !stays_in_cache) {
      add_results(operands_.result, next);
      if (is_first && !wraps && operands_.addend != nullptr &&
          operands_.addend != operands_.result) {
        add_results(operands_.addend, next);
      }
    }
    if (reads_right) {
      const auto share = [&](int64_t length, int64_t row) {
        return length * (row - rows_.first) / rows_.count;
      };
      const auto part = [&](Span whole) {
        const int64_t first = share(whole.count, rows.first);
        return Span{whole.first + first, share(whole.count, rows.end()) - first};
      };
      const bool by_rows = operands_.right.strides.column == 1;
      upcoming_.add(operands_.right, by_rows ? part(next_depth) : next_depth,
                    by_rows ? columns_ : part(columns_));
    }
  }

  void add_results(const float* values, Span rows) {
    if (!operands_.locate_rows) {
      upcoming_.add({values, {operands_.result_stride, 1}}, rows, columns_);
      return;
    }
    std::array<int64_t, strip_rows> offsets{};
    locate(rows, offsets.data());
    for (int64_t i = 0; i < rows.count; ++i) {
      upcoming_.add(values + offsets[i] + columns_.first, columns_.count);
    }
  }

  const Product& product_;
  const ProductOperands& operands_;
  Span rows_;
  Span columns_;
  float* staging_;
  float* block_;
  UpcomingLines upcoming_;
};

Product::Product(const ProductShape& shape, int32_t threads)
    : shape_(shape), threads_(threads), panel_(panel_floats()) {
  block_depth_ = std::clamp<int64_t>(shape.depth, 1, deepest_block);
  choose_tasks();
}

// Tries the ways to cut the work, by a rough cost in multiply-adds.
void Product::choose_tasks() {
  constexpr double packing_cost = 16;
  constexpr double reading_cost = 6;
  constexpr double sum_cost = 64;
  constexpr double task_cost = 1 << 16;
  // Of a task, as the time that threads wait for the last one.
  constexpr double waiting_share = 0.1;
  const auto [matrices, rows, columns, depth, may_share_depth] = shape_;
  const int64_t widest = std::max(block_floats() / block_depth_ / panel_, int64_t{1}) * panel_;
  const int64_t least_down = divide_up(rows, most_task_rows);
  const int64_t least_across = divide_up(columns, widest);
  const int64_t more = 4 * int64_t{threads_};
  const int64_t most_shares = may_share_depth ? std::min(more, depth / deepest_block) : 1;
  const auto next = [](int64_t count) { return count + 1 + count / 8; };
  double best = std::numeric_limits<double>::infinity();
  for (int64_t down = least_down; down < least_down + more; down = next(down)) {
    for (int64_t across = least_across; across < least_across + more; across = next(across)) {
      for (int64_t shares = 1; shares == 1 || shares <= most_shares; shares = next(shares)) {
        const int64_t height = part_of(rows, down, tile_rows);
        const int64_t width = part_of(columns, across, panel_);
        const int64_t tasks =
            matrices * divide_up(rows, height) * divide_up(columns, width) * shares;
        const auto m = static_cast<double>(height);
        const auto n = static_cast<double>(width);
        const auto k = static_cast<double>(divide_up(depth, shares));
        const double cost = k * (m * n + packing_cost * n + reading_cost * m) +
                            (shares > 1 ? sum_cost * m * n : 0) + task_cost;
        const double time =
            cost * (static_cast<double>(divide_up(tasks, threads_)) + waiting_share);
        if (time < best) {
          best = time;
          rows_ = height;
          columns_ = width;
          shares_ = shares;
        }
      }
    }
  }
}

int64_t Product::staging_floats() const {
  return std::max({strip_rows * odd_lines(block_depth_),
                   strip_rows / tile_rows * packed_tile_stride(block_depth_),
                   gathered_rows * odd_lines(columns_)});
}

int64_t Product::own_floats() const {
  return staging_floats() + columns_ / panel_ * odd_lines(block_depth_ * panel_);
}

int64_t Product::scratch_floats() const {
  return threads_ * own_floats() + (shares_ - 1) * shape_.matrices * shape_.rows * shape_.columns;
}

void Product::run(const pb::Context& context, const OperandsOf& operands_of, float* scratch,
                  const float* packed) const {
  const int64_t down = divide_up(shape_.rows, rows_);
  const int64_t across = divide_up(shape_.columns, columns_);
  float* const sums = scratch + threads_ * own_floats();
  const auto run_task = [&](int64_t task, int32_t thread) {
    const int64_t share = task / (across * down) % shares_;
    const int64_t matrix = task / (across * down * shares_);
    ProductOperands operands = operands_of(matrix);
    // The first share sums straight into the result.
    if (share > 0) {
      operands.result = sums + (matrix * (shares_ - 1) + share - 1) * shape_.rows * shape_.columns;
      operands.result_stride = shape_.columns;
      operands.addend = operands.bias = nullptr;
    }
    const int64_t first = share * shape_.depth / shares_;
    Task(*this, operands, part_at(task / across % down, rows_, shape_.rows),
         part_at(task % across, columns_, shape_.columns), scratch + thread * own_floats())
        .run({first, (share + 1) * shape_.depth / shares_ - first},
             packed != nullptr ? packed + matrix * (packed_floats() / shape_.matrices) : nullptr,
             thread);
  };
  pb::parallel_for(context, shape_.matrices * shares_ * down * across, run_task);
  if (shares_ > 1) {
    add_shares(context, operands_of, sums);
  }
}

void Product::add_shares(const pb::Context& context, const OperandsOf& operands_of,
                         const float* sums) const {
  constexpr int64_t task_floats = 1 << 15;
  const int64_t columns = shape_.columns;
  const int64_t task_rows = divide_up(task_floats, columns * shares_);
  const int64_t down = divide_up(shape_.rows, task_rows);
  pb::parallel_for(context, shape_.matrices * down, [&](int64_t task, int32_t /*thread*/) {
    const ProductOperands operands = operands_of(task / down);
    const Span rows = part_at(task % down, task_rows, shape_.rows);
    for (int64_t row = rows.first; row < rows.end(); ++row) {
      float* result = operands.result + row * operands.result_stride;
      for (int64_t share = 0; share + 1 < shares_; ++share) {
        const float* sum =
            sums + ((task / down * (shares_ - 1) + share) * shape_.rows + row) * columns;
        apply({engine::Function::add}, {result, sum}, result, columns);
      }
    }
  });
}

int64_t Product::packed_floats() const {
  return shape_.matrices * round_up(shape_.columns, panel_) * shape_.depth;
}

void Product::pack(const pb::Context& context, const OperandsOf& operands_of, float* scratch,
                   float* packed) const {
  const int64_t panels = divide_up(shape_.columns, panel_);
  const int64_t stride = shape_.depth * panel_;
  pb::parallel_for(context, shape_.matrices * panels, [&](int64_t task, int32_t thread) {
    pack_right(operands_of(task / panels).right, {0, shape_.depth},
               part_at(task % panels, panel_, shape_.columns),
               {packed + task * stride, panel_, stride}, scratch + thread * own_floats());
  });
}

}  // namespace cpu
