// Judges the rounds that two sides have had, and says which cases need more.
#pragma once

#include "core/tools/ab/interleave.hpp"
#include "core/tools/compare/comparison.hpp"

namespace plugbench {

// What it is given must outlive it.
class RoundJudge {
 public:
  // `folder` is the one that holds both sides.
  RoundJudge(const SideRun& a, const SideRun& b, const CompareOptions& options,
             const std::filesystem::path& folder);

  // Call it before any worker. The second half of a round that an earlier run began comes too late
  // to share the first half's drift, so that round is never used. Throws Refusal.
  void begin();
  [[nodiscard]] Comparison comparison() const;
  // Tells the observer how each of them stands.
  std::vector<size_t> undecided(Observer& observer) const;

 private:
  [[nodiscard]] Rounds rounds_of(size_t index) const;

  const SideRun& a_;
  const SideRun& b_;
  const CompareOptions& options_;
  std::filesystem::path split_file_;
  std::set<std::pair<size_t, size_t>> split_;  // a case's index, and its round
  std::vector<int64_t> earlier_rounds_;        // by case
};

}  // namespace plugbench
