#include "plugins/backends/cpu/winograd/schedule.hpp"

namespace cpu::winograd {
namespace {

// So that a thread that falls behind holds the others up by little.
constexpr int64_t tasks_for_each_thread = 4;

}  // namespace

std::string Variant::name() const {
  return "Winograd F(4x4,3x3), " + std::string(together ? "shared " : "") + "blocks of " +
         std::to_string(rows);
}

std::vector<Variant> variants_for(const Problem& problem, int32_t threads, bool weight_gradient) {
  constexpr int64_t mebibyte = 1 << 20;
  const int64_t filter_bytes = filter_layout_of(problem).floats() * int64_t{sizeof(float)};
  const auto shared = [threads](int64_t rows) {
    return Variant{rows * divide_up(tasks_for_each_thread * threads, 256), true};
  };
  std::vector<Variant> variants;
  if (filter_bytes <= 4 * mebibyte) {
    variants = {{48, false}, {24, false}, {96, false}};
  } else if (filter_bytes <= 16 * mebibyte) {
    variants = {{96, false}, {192, false}};
  } else {
    variants = {shared(192), shared(384)};
    // Threads that work apart would each hold a gradient of these large filters.
    if (!weight_gradient) {
      variants.push_back({96, false});
    }
    return variants;
  }
  const bool leaves_threads_idle = Schedule(problem, variants.front(), threads).blocks() < threads;
  variants.insert(leaves_threads_idle ? variants.begin() : variants.end(), shared(192));
  return variants;
}

Schedule::Schedule(const Problem& problem, Variant variant, int32_t threads)
    : problem_(problem), together_(variant.together), panels_(filter_layout_of(problem).panels()) {
  // Neighbouring planes read the same inputs, so a block takes as many as leave it a whole register
  // tile in each. An even number keeps a pool's window within one block.
  const int64_t depth = problem.output.planes;
  const int64_t runs = divide_up(depth, round_up(variant.rows / tile_rows, 2));
  planes_ = std::min(round_up(divide_up(depth, runs), 2), depth);
  plane_runs_ = divide_up(depth, planes_);

  const int64_t units = divide_up(problem.tiles(), tile_rows);
  const int64_t wanted = divide_up(units, std::max<int64_t>(variant.rows / planes_ / tile_rows, 1));
  tile_runs_ = std::min(units, together_ ? wanted : round_up(wanted, threads));
  most_tiles_ = std::min(divide_up(units, tile_runs_) * tile_rows, problem.tiles());

  const int64_t tasks = together_ ? tasks_for_each_thread * threads : 1;
  row_tasks_ = std::min(tasks, output_rows());
  panel_runs_ = std::min(divide_up(tasks, positions), panels_);
}

Block Schedule::block(int64_t index) const {
  const int64_t units = divide_up(problem_.tiles(), tile_rows);
  const int64_t run = index / plane_runs_;
  const int64_t first_tile = run * units / tile_runs_ * tile_rows;
  const int64_t end_tile = std::min((run + 1) * units / tile_runs_ * tile_rows, problem_.tiles());
  const int64_t first_plane = index % plane_runs_ * planes_;
  return {first_tile, end_tile - first_tile, first_plane,
          std::min(planes_, problem_.output.planes - first_plane)};
}

int64_t Schedule::input_rows() const {
  return most_tiles_ * std::min(planes_ + problem_.taps - 1, problem_.input.planes);
}

Share Schedule::share(int64_t task) const {
  const int64_t run = task % panel_runs_;
  return {task / panel_runs_, {run * panels_ / panel_runs_, (run + 1) * panels_ / panel_runs_}};
}

int64_t row_stride_for(int64_t channels) {
  // Rows as short as a panel are read whole, and so meet every set of the cache anyway.
  return channels <= widest_panel ? round_up(channels, line_floats) : odd_lines(channels);
}

}  // namespace cpu::winograd
