// Batch norm, in two passes over memory each way: one for the sums, and one for the results.
//
// The tensor is cut into runs of memory in which each place always has the same channel: a few
// whole pixels in channels-last order, or a piece of one plane. A task has tables with an entry for
// each place, so the inner loops are the same for any layout and any number of channels. It sums a
// block of runs in fp32, and the blocks in fp64. The tasks' sums are added in a fixed order.
#include "plugins/backends/cpu/simd/batch_norm.hpp"

#include <numeric>

#include "plugins/backends/cpu/block_copy.hpp"
#include "plugins/backends/cpu/kernels.hpp"
#include "plugins/backends/cpu/simd/multiply.hpp"

namespace cpu {
namespace {

constexpr int64_t shortest_run = 256;
constexpr int64_t longest_planar_run = 1024;
constexpr int64_t block_runs = 64;
// A larger result would not be in cache for the next kernel anyway.
constexpr uint64_t largest_cached_bytes = uint64_t{12} << 20U;

// Runs of one length, evenly spaced.
struct Block {
  int64_t first;
  int64_t stride;
  int64_t runs;
  int64_t length;
  int64_t first_run;  // among all of the tensor's
};

// A thread's tables, each with an entry for every place of a run.
class Tables {
 public:
  static constexpr int64_t count = 12;

  Tables(float* memory, int64_t width) : next_(memory), width_(width) {}

  float* floats() { return std::exchange(next_, next_ + odd_lines(width_)); }
  double* zeroed_doubles() {
    auto* table = reinterpret_cast<double*>(floats());
    floats();
    std::fill_n(table, width_, 0.0);
    return table;
  }

 private:
  float* next_;
  int64_t width_;
};

class Runs {
 public:
  Runs(const engine::Extent& extent, int32_t threads) : extent_(extent), threads_(threads) {
    if (!extent.channels_last) {
      width_ = std::min(extent.positions, longest_planar_run);
      count_ = extent.batch * extent.channels * divide_up(extent.positions, width_);
      tasks_ = extent.channels;
      return;
    }
    const int64_t lines = std::lcm(extent.channels, line_floats);
    width_ = round_up(shortest_run, lines <= 4 * shortest_run ? lines : extent.channels);
    count_ = divide_up(extent.count(), width_);
    tasks_ = std::min({count_, divide_up(extent.count(), grain), tasks_for_each_thread * threads});
  }

  [[nodiscard]] int64_t width() const { return width_; }
  [[nodiscard]] int64_t count() const { return count_; }
  [[nodiscard]] int64_t channels() const { return extent_.channels; }
  [[nodiscard]] double channel_size() const {
    return static_cast<double>(extent_.batch * extent_.positions);
  }

  // The workspace holds the threads' tables, the tasks' sums, and coefficients for each channel.
  [[nodiscard]] uint64_t workspace_bytes() const {
    return coefficients_offset() + bytes_of(4 * channels());
  }
  [[nodiscard]] float* coefficients(const Frame& frame, int64_t index) const {
    return frame.workspace<float>(coefficients_offset()) + index * channels();
  }

  // Calls body(task, tables).
  template <class Body>
  void for_each_task(const Frame& frame, const Body& body) const {
    pb::parallel_for(frame.context, tasks_, [&](int64_t task, int32_t thread) {
      body(task, Tables(frame.workspace<float>(thread * table_bytes()), width_));
    });
  }

  template <class Body>
  void for_each_block(int64_t task, const Body& body) const {
    if (extent_.channels_last) {
      const int64_t end = (task + 1) * count_ / tasks_;
      const int64_t whole = std::min(end, extent_.count() / width_);
      for (int64_t run = task * count_ / tasks_; run < whole; run += block_runs) {
        body(Block{run * width_, width_, std::min(block_runs, whole - run), width_, run});
      }
      if (whole < end) {
        body(Block{whole * width_, 0, 1, extent_.count() % width_, whole});
      }
      return;
    }
    const int64_t pieces = divide_up(extent_.positions, width_);
    for (int64_t piece = 0; piece < pieces; ++piece) {
      for (int64_t sample = 0; sample < extent_.batch; sample += block_runs) {
        body(Block{extent_.offset(sample, task, piece * width_), channels() * extent_.positions,
                   std::min(block_runs, extent_.batch - sample),
                   std::min(width_, extent_.positions - piece * width_),
                   (task * pieces + piece) * extent_.batch + sample});
      }
    }
  }

  // Calls body(first, length, run).
  template <class Body>
  void for_each_run(int64_t task, const Body& body) const {
    for_each_block(task, [&](const Block& block) {
      for (int64_t i = 0; i < block.runs; ++i) {
        body(block.first + i * block.stride, block.length, block.first_run + i);
      }
    });
  }

  // Fills a table from values for each channel.
  const float* spread(int64_t task, const float* values, float* table) const {
    if (!extent_.channels_last) {
      std::fill_n(table, width_, values[task]);
    }
    for (int64_t i = 0; extent_.channels_last && i < width_; i += channels()) {
      std::copy_n(values, channels(), table + i);
    }
    return table;
  }

  // Keeps a task's table of the first or second kind of sum, as one for each of its channels.
  void keep(const Frame& frame, int64_t task, int64_t kind, const double* table) const {
    if (!extent_.channels_last) {
      sums(frame, 0, kind)[task] = std::accumulate(table, table + width_, 0.0);
      return;
    }
    double* kept = sums(frame, task, kind);
    std::copy_n(table, channels(), kept);
    for (int64_t i = channels(); i < width_; i += channels()) {
      add_to(kept, table + i);
    }
  }
  [[nodiscard]] const double* total(const Frame& frame, int64_t kind) const {
    for (int64_t share = 1; share < shares(); ++share) {
      add_to(sums(frame, 0, kind), sums(frame, share, kind));
    }
    return sums(frame, 0, kind);
  }

 private:
  [[nodiscard]] int64_t shares() const { return extent_.channels_last ? tasks_ : 1; }
  [[nodiscard]] uint64_t table_bytes() const { return bytes_of(Tables::count * odd_lines(width_)); }
  [[nodiscard]] uint64_t coefficients_offset() const {
    return threads_ * table_bytes() + 2 * shares() * channels() * sizeof(double);
  }
  [[nodiscard]] double* sums(const Frame& frame, int64_t share, int64_t kind) const {
    return frame.workspace<double>(threads_ * table_bytes()) + (2 * share + kind) * channels();
  }
  void add_to(double* sums, const double* terms) const {
    std::transform(sums, sums + channels(), terms, sums, std::plus<>());
  }

  engine::Extent extent_;
  int32_t threads_;
  int64_t width_;
  int64_t count_;
  int64_t tasks_;
};

// Each block is summed about its own first run, so that a mean far from zero costs no precision.
void sum_moments(const Frame& frame, const Runs& runs, const Tensor& input) {
  const Floats x(frame, input);
  runs.for_each_task(frame, [&](int64_t task, Tables tables) {
    double* totals = tables.zeroed_doubles();
    double* total_squares = tables.zeroed_doubles();
    float* pivot = tables.floats();
    float* sums = tables.floats();
    float* squares = tables.floats();
    float* buffer = tables.floats();
    runs.for_each_block(task, [&](const Block& block) {
      std::copy_n(x.read(block.first, block.length, buffer), block.length, pivot);
      std::fill_n(sums, block.length, 0.0F);
      std::fill_n(squares, block.length, 0.0F);
      for (int64_t i = 1; i < block.runs; ++i) {
        add_moments(x.read(block.first + i * block.stride, block.length, buffer), pivot,
                    block.length, sums, squares);
      }
      pb::vectorized([=, count = static_cast<double>(block.runs), length = block.length] {
        for (int64_t i = 0; i < length; ++i) {
          const double sum = count * pivot[i] + sums[i];
          totals[i] += sum;
          total_squares[i] += squares[i] + pivot[i] * (sum + sums[i]);
        }
      });
    });
    runs.keep(frame, task, 0, totals);
    runs.keep(frame, task, 1, total_squares);
  });
}

void find_statistics(const Frame& frame, const Runs& runs, const engine::BatchNormForward& op) {
  sum_moments(frame, runs, op.x);
  const double* sums = runs.total(frame, 0);
  const double* squares = runs.total(frame, 1);
  const double count = runs.channel_size();
  const auto move = [&](float& running, double target) {
    running += static_cast<float>(op.momentum * (target - running));
  };
  for (int64_t c = 0; c < runs.channels(); ++c) {
    const double mean = sums[c] / count;
    const double variance = std::max(squares[c] / count - mean * mean, 0.0);
    frame.at<float>(op.mean)[c] = static_cast<float>(mean);
    frame.at<float>(op.variance)[c] = static_cast<float>(variance);
    move(frame.at<float>(op.running_mean)[c], mean);
    move(frame.at<float>(op.running_variance)[c], variance * count / (count - 1));
  }
}

bool streams_to(const Frame& frame, const Tensor& result, const engine::Tensors& inputs) {
  // Memory that has just been read is in cache, and is cheaper to write there.
  return result.type == pb::float32 && result.bytes() > largest_cached_bytes &&
         std::ranges::none_of(
             inputs, [&](const Tensor& input) { return frame.at(input) == frame.at(result); });
}

void forward(const Frame& frame, const Runs& runs, const engine::BatchNormForward& op) {
  if (op.mean) {
    find_statistics(frame, runs, op);
  }
  const float* mean = frame.at<float>(op.mean ? op.mean : op.running_mean);
  const float* variance = frame.at<float>(op.mean ? op.variance : op.running_variance);
  float* gain = runs.coefficients(frame, 0);
  for (int64_t c = 0; c < runs.channels(); ++c) {
    gain[c] =
        static_cast<float>(frame.at<float>(op.scale)[c] / std::sqrt(variance[c] + op.epsilon));
  }
  const SplitActivation activation(op.activation);
  const bool streams = !activation.rest && streams_to(frame, op.y, {op.x, op.addend});
  const Floats x(frame, op.x);
  const Floats addend(frame, op.addend);
  const Floats y(frame, op.y);
  runs.for_each_task(frame, [&](int64_t task, Tables tables) {
    const Normalization with{
        runs.spread(task, mean, tables.floats()), runs.spread(task, gain, tables.floats()),
        runs.spread(task, frame.at<float>(op.shift), tables.floats()), activation, streams};
    float* buffer = tables.floats();
    float* addend_buffer = tables.floats();
    runs.for_each_run(task, [&](int64_t first, int64_t length, int64_t /*run*/) {
      float* result = y.target(first, buffer);
      normalize_run(with, x.read(first, length, buffer), addend.read(first, length, addend_buffer),
                    length, result);
      activation.apply_rest(result, length);
      y.commit(first, length, result);
    });
    finish_streaming();
  });
}

// The second pass needs of y only where the activation let the gradient through. Unless that
// gradient is kept anyway, the first pass notes it in bits, after the rest of the workspace.
bool needs_gates(const engine::BatchNormBackward& op) {
  return op.activation && !op.daddend;
}

uint8_t* gates_of(const Frame& frame, const Runs& runs, const engine::BatchNormBackward& op,
                  int64_t run) {
  return needs_gates(op)
             ? frame.workspace<uint8_t>(runs.workspace_bytes()) + run * gate_bytes(runs.width())
             : nullptr;
}

void sum_gradients(const Frame& frame, const Runs& runs, const engine::BatchNormBackward& op) {
  const Floats x(frame, op.x);
  const Floats y(frame, op.activation ? op.y : Tensor{});
  const Floats dy(frame, op.dy);
  const Floats daddend(frame, op.daddend);
  runs.for_each_task(frame, [&](int64_t task, Tables tables) {
    double* totals = tables.zeroed_doubles();
    double* total_products = tables.zeroed_doubles();
    const GradientSums with{runs.spread(task, frame.at<float>(op.mean), tables.floats()),
                            SplitActivation(op.activation).most, tables.floats(), tables.floats()};
    const std::array buffers{tables.floats(), tables.floats(), tables.floats()};
    runs.for_each_block(task, [&](const Block& block) {
      const int64_t length = block.length;
      std::fill_n(with.sums, length, 0.0F);
      std::fill_n(with.products, length, 0.0F);
      for (int64_t i = 0; i < block.runs; ++i) {
        const int64_t first = block.first + i * block.stride;
        float* gated = daddend.target(first, buffers[2]);
        add_gradients(with, x.read(first, length, buffers[0]), y.read(first, length, buffers[1]),
                      dy.read(first, length, buffers[2]), length, gated,
                      gates_of(frame, runs, op, block.first_run + i));
        daddend.commit(first, length, gated);
      }
      pb::vectorized([=] {
        for (int64_t i = 0; i < length; ++i) {
          totals[i] += with.sums[i];
          total_products[i] += with.products[i];
        }
      });
    });
    runs.keep(frame, task, 0, totals);
    runs.keep(frame, task, 1, total_products);
  });
}

void backward(const Frame& frame, const Runs& runs, const engine::BatchNormBackward& op) {
  sum_gradients(frame, runs, op);
  const double* sums = runs.total(frame, 0);
  const double* products = runs.total(frame, 1);
  float* gain = runs.coefficients(frame, 0);
  float* slope = runs.coefficients(frame, 1);
  float* offset = runs.coefficients(frame, 2);
  for (int64_t c = 0; c < runs.channels(); ++c) {
    const double inverse = 1 / std::sqrt(frame.at<float>(op.variance)[c] + op.epsilon);
    const double share = frame.at<float>(op.scale)[c] * inverse / runs.channel_size();
    gain[c] = static_cast<float>(share * runs.channel_size());
    slope[c] = static_cast<float>(-share * products[c] * inverse * inverse);
    offset[c] = static_cast<float>(-share * sums[c]);
    if (op.dscale) {
      frame.at<float>(op.dscale)[c] = static_cast<float>(products[c] * inverse);
    }
    if (op.dshift) {
      frame.at<float>(op.dshift)[c] = static_cast<float>(sums[c]);
    }
  }
  const Tensor& gradient = op.daddend ? op.daddend : op.dy;
  const bool streams = streams_to(frame, op.dx, {op.x, gradient});
  const Floats x(frame, op.x);
  const Floats dy(frame, gradient);
  const Floats dx(frame, op.dx);
  runs.for_each_task(frame, [&](int64_t task, Tables tables) {
    const InputGradient with{runs.spread(task, frame.at<float>(op.mean), tables.floats()),
                             runs.spread(task, gain, tables.floats()),
                             runs.spread(task, slope, tables.floats()),
                             runs.spread(task, offset, tables.floats()), streams};
    const std::array buffers{tables.floats(), tables.floats()};
    runs.for_each_run(task, [&](int64_t first, int64_t length, int64_t run) {
      float* result = dx.target(first, buffers[1]);
      input_gradient_run(with, x.read(first, length, buffers[0]),
                         dy.read(first, length, buffers[1]), gates_of(frame, runs, op, run), length,
                         result);
      dx.commit(first, length, result);
    });
    finish_streaming();
  });
}

}  // namespace

bool accepts(const engine::BatchNormBackward& op, const Target& /*target*/) {
  return !SplitActivation(op.activation).rest;
}

Kernel make_kernel(const engine::BatchNormForward& op, int32_t threads) {
  const Runs runs(op.x.extent(), threads);
  return {
      std::string("batch norm") + (op.addend ? " + add" : "") + engine::suffix_of(op.activation),
      [=](const Frame& frame) { forward(frame, runs, op); }, runs.workspace_bytes()};
}

Kernel make_kernel(const engine::BatchNormBackward& op, int32_t threads) {
  const Runs runs(op.x.extent(), threads);
  return {"batch norm gradient" + engine::suffix_of(op.activation),
          [=](const Frame& frame) { backward(frame, runs, op); },
          runs.workspace_bytes() + (needs_gates(op) ? runs.count() * gate_bytes(runs.width()) : 0)};
}

}  // namespace cpu
