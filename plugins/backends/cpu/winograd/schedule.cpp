#include "plugins/backends/cpu/winograd/schedule.hpp"

#include <format>

#include "plugins/backends/cpu/winograd/depth.hpp"

namespace cpu::winograd {
namespace {

// So that a thread that falls behind holds the others up by little.
constexpr int64_t tasks_for_each_thread = 4;

constexpr int64_t mebibyte = 1 << 20;

int64_t filter_bytes_of(const Problem& problem) {
  return filter_layout_of(problem).floats() * int64_t{sizeof(float)};
}

Variant shared_blocks(int64_t rows, int32_t threads) {
  return {rows * divide_up(tasks_for_each_thread * threads, 256), true};
}

std::vector<Variant> usual_variants(const Problem& problem, int32_t threads, Purpose purpose) {
  const int64_t filter_bytes = filter_bytes_of(problem);
  std::vector<Variant> variants;
  if (filter_bytes <= 4 * mebibyte) {
    variants = {{48, false}, {24, false}, {96, false}};
  } else if (filter_bytes <= 16 * mebibyte) {
    variants = {{96, false}, {192, false}};
  } else {
    variants = {shared_blocks(192, threads), shared_blocks(384, threads)};
    // Threads that work apart would each hold a gradient of these large filters.
    if (purpose != Purpose::weight_gradient) {
      variants.push_back({96, false});
    }
    return variants;
  }
  const bool leaves_threads_idle = Schedule(problem, variants.front(), threads).blocks() < threads;
  variants.insert(leaves_threads_idle ? variants.begin() : variants.end(),
                  shared_blocks(192, threads));
  return variants;
}

}  // namespace

std::string Variant::name() const {
  return std::format("Winograd F({0}{1}x{1},{2}3x3), {3}blocks of {4}", along_depth ? "4x" : "",
                     tile_side, along_depth ? "3x" : "", together ? "shared " : "", rows);
}

std::vector<Variant> variants_for(const Problem& problem, int32_t threads, Purpose purpose) {
  // With fewer channels the transforms are most of the work, and so they are with a small saving.
  constexpr int64_t least_channels = 16;
  constexpr double most_work_left = 0.95;
  std::vector<Variant> variants = usual_variants(problem, threads, purpose);
  if (purpose == Purpose::inference ||
      std::min(problem.input.channels, problem.output.channels) < least_channels) {
    return variants;
  }
  const bool along_depth = problem.taps == filter_side;
  const Variant larger{0, false, along_depth ? usual_tile : large_tile, along_depth};
  if (larger.applied_to(problem).flops() > most_work_left * problem.flops()) {
    return variants;
  }
  // Each product has a quarter of the rows of a block that is transformed along its depth.
  const int64_t scale = along_depth ? usual_tile : 1;
  const int64_t filter_bytes = filter_bytes_of(larger.applied_to(problem));
  std::vector<Variant> blocks{{24, false}, {48, false}, {96, false}};
  if (filter_bytes > 32 * mebibyte) {
    blocks = {shared_blocks(96, threads), shared_blocks(192, threads)};
  } else if (filter_bytes > 8 * mebibyte) {
    blocks = {{48, false}, {96, false}, shared_blocks(192, threads)};
  }
  for (const Variant& each : blocks) {
    variants.push_back({each.rows * scale, each.together, larger.tile_side, along_depth});
  }
  return variants;
}

Schedule::Schedule(const Problem& problem, Variant variant, int32_t threads)
    : problem_(problem), together_(variant.together), panels_(filter_layout_of(problem).panels()) {
  // Neighbouring planes read the same inputs, so a block takes as many as leave it a whole register
  // tile in each. An even number keeps a pool's window within one block.
  const int64_t depth = problem.output.planes;
  const int64_t unit = problem.along_depth ? usual_tile : 2;
  const int64_t runs = divide_up(depth, round_up(variant.rows / tile_rows, unit));
  planes_ = std::min(round_up(divide_up(depth, runs), unit), depth);
  plane_runs_ = divide_up(depth, planes_);

  const int64_t units = divide_up(problem.tiles(), tile_rows);
  const int64_t wanted = divide_up(units, std::max<int64_t>(variant.rows / planes_ / tile_rows, 1));
  tile_runs_ = std::min(units, together_ ? wanted : round_up(wanted, threads));
  most_tiles_ = std::min(divide_up(units, tile_runs_) * tile_rows, problem.tiles());

  const int64_t tasks = together_ ? tasks_for_each_thread * threads : 1;
  row_tasks_ = std::min(tasks, output_rows());
  panel_runs_ = std::min(divide_up(tasks, problem.positions()), panels_);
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

Slab Schedule::point_slab(int64_t channels) const {
  const int64_t stride = row_stride_for(channels);
  const int64_t floats = odd_lines(point_rows({0, most_tiles_, 0, planes_}) * stride);
  return {nullptr, stride, problem_.along_depth ? floats : 0};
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
