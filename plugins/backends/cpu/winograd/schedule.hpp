// How a problem is cut into blocks, and how threads share them.
#pragma once

#include <plugbench/context.hpp>

#include "plugins/backends/cpu/winograd/transforms.hpp"

namespace cpu::winograd {

// What the tuner chooses between. Each block reads all of the transformed filters, or adds to all
// of their gradients, so large filters want large blocks, and small ones blocks that stay in cache.
struct Variant {
  int64_t rows;  // of a block, roughly
  // All threads work on one block, a stage at a time. Otherwise each has blocks of its own.
  bool together;
  int tile_side = usual_tile;
  bool along_depth = false;

  [[nodiscard]] std::string name() const;
  [[nodiscard]] Problem applied_to(Problem problem) const {
    problem.tile_side = tile_side;
    problem.along_depth = along_depth;
    return problem;
  }
};

// In inference the transformed filters are kept, so larger ones would add to the model's memory.
enum class Purpose { inference, training, weight_gradient };

// The one to take without tuning comes first.
std::vector<Variant> variants_for(const Problem& problem, int32_t threads, Purpose purpose);

// The products of one position, for a run of panels.
struct Share {
  int64_t position;
  Range panels;
};

class Schedule {
 public:
  Schedule(const Problem& problem, Variant variant, int32_t threads);

  [[nodiscard]] bool together() const { return together_; }
  [[nodiscard]] int64_t blocks() const { return tile_runs_ * plane_runs_; }
  [[nodiscard]] Block block(int64_t index) const;
  // The most that any block has.
  [[nodiscard]] int64_t input_rows() const;
  [[nodiscard]] int64_t output_rows() const { return most_tiles_ * planes_; }
  // One thread's matrices at the points along the depth. Without those it has no floats.
  [[nodiscard]] Slab point_slab(int64_t channels) const;

  // The tasks of one block's stages.
  [[nodiscard]] int64_t row_tasks() const { return row_tasks_; }
  [[nodiscard]] Range rows(int64_t task, int64_t count) const {
    return {task * count / row_tasks_, (task + 1) * count / row_tasks_};
  }
  [[nodiscard]] int64_t product_tasks() const { return problem_.positions() * panel_runs_; }
  [[nodiscard]] Share share(int64_t task) const;

 private:
  Problem problem_;
  bool together_;
  int64_t planes_;
  int64_t plane_runs_;
  int64_t tile_runs_;
  int64_t most_tiles_;
  int64_t row_tasks_;
  int64_t panels_;
  int64_t panel_runs_;
};

// For a slab of so many channels.
int64_t row_stride_for(int64_t channels);

}  // namespace cpu::winograd
