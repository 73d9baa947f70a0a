// The check of a custom layer. It takes a few rows of the layer's real operands as the step goes
// by, and afterwards runs the layer's own kernels on a whole batch that repeats them.
#pragma once

#include <optional>

#include "plugins/backends/verification/inspection.hpp"
#include "plugins/backends/verification/layer_oracle.hpp"

namespace verification {

class LayerCheck {
 public:
  LayerCheck(Audit& audit, const Origin& origin) : audit_(audit), origin_(origin) {}

  // Before each of the layer's calls.
  void watch(const engine::Step& step, const engine::Kernel& kernel, const engine::Frame& frame);
  [[nodiscard]] int64_t kernels() const { return std::ssize(calls_); }
  [[nodiscard]] const std::string& layer() const { return calls_.front().step->layer; }

  // After the step. Throws PB_WRONG for a mismatch, and returns the reason if there is no oracle.
  std::optional<std::string> conclude();

 private:
  struct Call {
    const engine::Step* step;
    const engine::Kernel* kernel;
    engine::Frame frame;

    [[nodiscard]] const engine::LayerCall& subject() const {
      return std::get<engine::LayerCall>(step->subject);
    }
  };

  [[nodiscard]] Floats rows_of(const Tensor& tensor, const engine::Frame& frame) const;
  // With `shrinking`, other inputs: each is smaller by up to that share. Without, the same operands
  // as a kernel might round them, each weight by up to the share `rounding`.
  [[nodiscard]] LayerInputs nudged(double shrinking, double rounding, uint64_t seed) const;
  void run_and_compare(const LayerInputs& given, const LayerResults& expected,
                       const LayerResults& other, float loss_scale);

  Audit& audit_;
  const Origin& origin_;
  std::vector<Call> calls_;
  LayerInputs period_;
};

}  // namespace verification
