// Judges the rounds that two sides have had, and says which cases need more.
#pragma once

#include "core/tools/ab/interleave.hpp"
#include "core/tools/compare/comparison.hpp"

namespace plugbench {

// resume/rounds.json
struct RoundsRecord {
  // Of B's variables, whose values may be secrets: enough to notice a change, and too little to
  // confirm a guess.
  std::string variables_check;
  std::set<std::pair<size_t, size_t>> split;  // a case's index, and its round
};

// What it is given must outlive it.
class RoundJudge {
 public:
  // `folder` is the one that holds both sides.
  RoundJudge(const SideRun& a, const SideRun& b, const CompareOptions& options,
             const std::filesystem::path& folder);

  // Call it before any worker. The second half of a round that an earlier run began comes too late
  // to share the first half's drift, so that round is never used. Throws Refusal if
  // that run had other variables for B.
  void begin();
  [[nodiscard]] Comparison comparison() const;
  // Tells the observer how each of them stands.
  std::vector<size_t> undecided(Observer& observer) const;

 private:
  [[nodiscard]] Rounds rounds_of(size_t index) const;

  const SideRun& a_;
  const SideRun& b_;
  const CompareOptions& options_;
  std::filesystem::path record_file_;
  RoundsRecord record_;
  std::vector<int64_t> earlier_rounds_;  // by case
};

}  // namespace plugbench
