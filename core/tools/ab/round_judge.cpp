#include "core/tools/ab/round_judge.hpp"

#include <algorithm>
#include <format>

#include "core/base/system/files/fingerprint.hpp"
#include "core/base/system/files/io.hpp"
#include "core/base/text/refusal.hpp"
#include "core/base/text/units.hpp"
#include "core/host/results/summary.hpp"
#include "core/tools/compare/wording.hpp"

namespace plugbench {
namespace {

// With a first look after two rounds, all later intervals would be far wider.
constexpr int64_t earliest_first_look = 3;
// So many in a row say that the machine will not be quiet soon.
constexpr int64_t most_disturbed_rounds = 10;

}  // namespace

RoundJudge::RoundJudge(const SideRun& a, const SideRun& b, const CompareOptions& options,
                       const std::filesystem::path& folder)
    : a_(a), b_(b), options_(options), record_file_(folder / "resume" / "rounds.json") {}

void RoundJudge::begin() {
  constexpr size_t check_digits = 4;
  const std::string variables_check =
      sha256_of_text(encode_message(b_.variables)).substr(0, check_digits);
  record_.variables_check = variables_check;
  try {
    if (exists(record_file_)) {
      unpack(parse_json(read_file(record_file_)), record_);
    }
  } catch (const JsonError&) {
    throw Refusal("cannot resume: " + record_file_.string() +
                  " is damaged; start again in another folder with --out");
  }
  if (record_.variables_check != variables_check) {
    throw Refusal(
        "cannot resume: --b-env has other values than that run had; undo that, or start again in "
        "another folder with --out");
  }
  for (size_t index = 0; index < a_.results.cases.size(); ++index) {
    const int64_t rounds = earlier_rounds_.emplace_back(rounds_of(index).count);
    if (a_.results.cases[index].repeats.size() != b_.results.cases[index].repeats.size()) {
      record_.split.emplace(index, rounds);
    }
  }
  create_directories(record_file_.parent_path());
  replace_file(record_file_, dump_json(pack(record_)) + "\n", Durability::power_loss);
}

Rounds RoundJudge::rounds_of(size_t index) const {
  const CaseResult& a = a_.results.cases[index];
  const CaseResult& b = b_.results.cases[index];
  Rounds rounds{std::max(a.config.measure.repeats, earliest_first_look),
                std::min(std::ssize(a.repeats), std::ssize(b.repeats))};
  for (size_t round = 0; std::cmp_less(round, rounds.count); ++round) {
    if (!record_.split.contains({index, round}) &&
        !was_disturbed(a, a.repeats[round], a_.context.machine) &&
        !was_disturbed(b, b.repeats[round], b_.context.machine)) {
      rounds.used.push_back(round);
    }
  }
  return rounds;
}

Comparison RoundJudge::comparison() const {
  std::vector<Rounds> rounds(a_.results.cases.size());
  for (size_t index = 0; index < rounds.size(); ++index) {
    rounds[index] = rounds_of(index);
  }
  return compare_runs({&a_.results, 1}, b_.results, options_, rounds);
}

std::vector<size_t> RoundJudge::undecided(Observer& observer) const {
  const Comparison so_far = comparison();
  std::vector<size_t> open;
  for (size_t index = 0; index < so_far.cases.size(); ++index) {
    const CaseComparison& one = so_far.cases[index];
    const Rounds rounds = one.rounds.value_or(Rounds());
    const int64_t last_used =
        rounds.used.empty() ? 0 : static_cast<int64_t>(rounds.used.back()) + 1;
    // A second miss would fail a case that had arrived often enough.
    const bool missed = std::ranges::any_of(a_.results.cases[index].repeats, missed_target) ||
                        std::ranges::any_of(b_.results.cases[index].repeats, missed_target);
    if (one.verdict == Verdict::inconclusive && one.more_could_settle && !missed &&
        rounds.count < most_repeats &&
        rounds.count - std::max(last_used, earlier_rounds_[index]) < most_disturbed_rounds) {
      open.push_back(index);
      observer.note(std::format("{} after {}: {}", one.id, counted(rounds.count, "round"),
                                wording::case_sentence(one, so_far)));
    }
  }
  return open;
}

}  // namespace plugbench
