// The check of one kernel. A check reads the kernel's inputs, says what it expects, and then runs
// it; so a kernel that works in place needs no copy of anything.
#pragma once

#include <plugbench/abi/model.h>

#include <map>

#include "plugins/backends/device/program.hpp"
#include "plugins/backends/graph/meaning.hpp"
#include "plugins/backends/oracle/evidence.hpp"
#include "plugins/backends/oracle/values.hpp"

namespace oracle {

// A kernel of the step, with all that is needed to run it again.
struct KernelCall {
  const engine::Step* step;
  const engine::Kernel* kernel;
  engine::Frame frame;

  // Only for a custom layer's kernel.
  [[nodiscard]] const engine::LayerCall& layer() const {
    return std::get<engine::LayerCall>(step->subject);
  }
};

// What the checks of one step share.
struct Audit {
  engine::Device& device;
  const PbModelRequest& request;
  Precision precision;
  // The largest error so far, as a share of its tolerance.
  double closest_call = 0;
  uint64_t seed = 0;
  // Custom layers that claim more multiply-adds than their expansions have.
  int64_t miscounted_layers = 0;
  // One copy of the model's addresses, in which a check may replace those of the fields.
  std::vector<void*> addresses;
};

class Inspection {
 public:
  Inspection(Audit& shared, const engine::Kernel& kernel, const engine::Frame& frame)
      : audit(shared), kernel_(kernel), frame_(frame) {}

  [[nodiscard]] Values read(const Tensor& tensor) const { return {audit.device, frame_, tensor}; }
  [[nodiscard]] double read(const Tensor& tensor, int64_t logical_index) const;
  // For a meaning. It lasts as long as this does, and is good until the kernel overwrites it.
  [[nodiscard]] engine::Operand operand(const Tensor& tensor);
  [[nodiscard]] engine::StepBlock read_block() const;
  void write_block(const engine::StepBlock& block) const;
  // Sets the last element of an fp32 tensor, and returns what it held.
  float exchange_last(const Tensor& tensor, float value);
  [[nodiscard]] std::vector<int64_t> samples(const Tensor& tensor,
                                             const std::vector<size_t>& sparse_axes = {}) const;

  // The rounding of the tensor's own type is allowed for. Does nothing for an absent tensor.
  void expect(const std::string& what, const Tensor& tensor, int64_t logical_index,
              Estimate estimate);
  // Runs the kernel, and compares all that is expected.
  void run();
  // Throws PB_WRONG for a mismatch. An estimate that is not finite, after an overflow in an earlier
  // kernel, says nothing; the result is then false.
  bool compare(const std::string& what, double found, Estimate estimate);
  // The same for a result that must also have been able to show an error.
  void compare_result(const std::string& what, double found, Estimate estimate,
                      const std::string& place = "");
  // The message goes on from the implementation's name.
  [[noreturn]] void fail(const std::string& fault) const;

  Audit& audit;
  Evidence evidence;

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
  // Whether `operand` was used, and gave only finite values.
  std::optional<bool> operands_are_finite_;
};

// Runs the check of a call or of an update.
void inspect(const engine::Step& step, Inspection& inspection);
// The update that a step makes, alone or with its gradient. Null if it makes none.
const engine::WeightUpdate* update_in(const engine::Step& step);

// As in "[0, 3, 12]".
std::string index_text(const pb::Shape& shape, int64_t logical_index);

}  // namespace oracle
