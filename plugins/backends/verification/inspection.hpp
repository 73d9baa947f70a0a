// The check of one kernel. A check reads the kernel's inputs, says what it expects, and then runs
// it; so a kernel that works in place needs no copy of anything.
#pragma once

#include <plugbench/abi/model.h>

#include <map>

#include "plugins/backends/engine/program.hpp"
#include "plugins/backends/verification/tolerance.hpp"
#include "plugins/backends/verification/values.hpp"

namespace verification {

// For one input of a max pool: the results that it wins, and those in which it ties.
struct Wins {
  std::vector<int64_t> surely;
  std::vector<int64_t> perhaps;
};

// What the checks of one step share.
struct Audit {
  engine::Device& device;
  const PbModelRequest& request;
  Precision precision;
  // By the buffer of its winners, whose contents only the back end can read; then by input.
  std::map<engine::BufferId, std::map<int64_t, Wins>> pools;
  // The largest error so far, as a share of its tolerance.
  double closest_call = 0;
  uint64_t seed = 0;
};

class Inspection {
 public:
  Inspection(Audit& shared, const engine::Kernel& kernel, const engine::Frame& frame)
      : audit(shared), kernel_(kernel), frame_(frame) {}

  [[nodiscard]] Values read(const Tensor& tensor) const { return {audit.device, frame_, tensor}; }
  [[nodiscard]] double read(const Tensor& tensor, int64_t logical_index) const;
  [[nodiscard]] engine::StepBlock read_block() const;
  [[nodiscard]] std::vector<int64_t> samples(const Tensor& tensor,
                                             const std::vector<size_t>& sparse_axes = {}) const;

  // The rounding of the tensor's own type is allowed for. Does nothing for an absent tensor.
  void expect(const std::string& what, const Tensor& tensor, int64_t logical_index,
              Estimate estimate);
  // Runs the kernel, and compares all that is expected.
  void run();
  // Throws PB_WRONG for a mismatch. An estimate that is not finite, after an overflow in an earlier
  // kernel, says nothing.
  void compare(const std::string& what, double found, Estimate estimate) const;
  // The message goes on from the implementation's name.
  [[noreturn]] void fail(const std::string& fault) const;

  Audit& audit;

 private:
  struct Expectation {
    std::string what;
    Tensor tensor;
    int64_t index;
    Estimate estimate;
  };

  const engine::Kernel& kernel_;
  const engine::Frame& frame_;
  std::vector<Expectation> expectations_;
};

// As in "[0, 3, 12]".
std::string index_text(const pb::Shape& shape, int64_t logical_index);

}  // namespace verification
