// Checks that every step of a soak gives the bits of the first. docs/method/verification.md has the
// method.
#pragma once

#include "core/host/case_setup/case_setup.hpp"
#include "core/host/timing/step_timer.hpp"

namespace plugbench {

class Soak {
 public:
  // The case has been prepared.
  explicit Soak(const CaseSetup& setup);

  // Call it after each step is queued, and before its end is marked.
  void fetch(const PbStep& step);
  // For each finished step in turn, as in "warm-up step" 12. Fails as PB_WRONG, or as
  // PB_UNSUPPORTED for a plugin that never gives the same bits twice.
  void check(const FinishedStep& step, const char* kind, int64_t number);
  // Call it last. The step that was verified must have given those bits too.
  void finish(Repeat& repeat);

 private:
  [[nodiscard]] uint64_t* sums_of(int64_t step) const;
  // The name of the first checksum that is not the first step's, or nothing.
  [[nodiscard]] std::string first_difference(const uint64_t* sums) const;
  // For a whole model: whether a few more steps all differ from each other.
  bool keeps_changing();
  [[noreturn]] void fail(const std::string& step, const std::string& results);

  const CaseSetup& setup_;
  const Model& model_ = *setup_.model;
  const PbBackendInterface& backend_ = setup_.device.table();
  std::vector<std::string> names_;
  Handle ring_;  // for each step that may be under way
  std::vector<uint64_t> first_sums_;
  uint64_t first_loss_bits_ = 0;
  PbStep step_{};
  int64_t fetched_ = 0;
  int64_t checked_ = 0;
  double seconds_ = 0;
};

}  // namespace plugbench
