// The check of a custom layer. It takes a few rows of the layer's real operands as the step goes
// by, and afterwards runs the layer's own kernels on a whole batch that repeats them.
#pragma once

#include "plugins/backends/oracle/inspection.hpp"
#include "plugins/backends/oracle/layer_oracle.hpp"

namespace oracle {

class LayerCheck {
 public:
  LayerCheck(Audit& audit, const Origin& origin) : audit_(audit), origin_(origin) {}

  // Before each of the layer's calls.
  void watch(const KernelCall& call);
  [[nodiscard]] int64_t kernels() const { return std::ssize(calls_); }
  [[nodiscard]] const std::string& name() const { return calls_.front().step->layer; }

  // After the step. Throws PB_WRONG for a mismatch. Returns the reason that the layer is not
  // verified, which is empty if it is. It may overwrite the layer's parameters and states.
  std::string conclude();

 private:
  struct Attempt {
    enum class Outcome { decided, blind, mismatch };
    Outcome outcome;
    std::string text;
  };

  [[nodiscard]] const engine::CustomLayer& layer() const { return *calls_.front().layer().layer; }
  void take_operands(const KernelCall& call);
  // The rows of the period, from one of the layer's inputs.
  [[nodiscard]] Floats rows_of(const Tensor& tensor, const engine::Frame& frame) const;
  Attempt attempt(size_t number);
  // For a layer that has agreed with its oracle.
  Attempt conclude_from(const OracleReview& review, const ResultNames& blind_results);
  void randomize_operands(const pb::Random& random);
  // Returns the results in which no error could have shown.
  ResultNames run_and_compare(const LayerInputs& given, const LayerResults& expected,
                              const LayerResults& other);

  Audit& audit_;
  const Origin& origin_;
  std::vector<KernelCall> calls_;
  LayerInputs period_;
  std::string obstacle_;  // why it can have no oracle, if that shows from its operands alone
  bool random_operands_ = false;
};

}  // namespace oracle
