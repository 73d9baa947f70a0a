#include "core/run/repeat_rules.hpp"

#include "core/report/time_to_target.hpp"
#include "core/report/units.hpp"

namespace plugbench {
namespace {

bool share_a_roof(const Case& a, const Case& b) {
  return a.threads == b.threads && a.replicas == b.replicas && a.devices == b.devices &&
         a.precision == b.precision && a.device.index == b.device.index &&
         a.device.backend == b.device.backend;
}

}  // namespace

void fit_to_next_repeat(Job& job, const Results& results, size_t index) {
  const size_t done = results.cases[index].repeats.size();
  job.config.verify = job.config.verify && done == 0;
  job.config.seed += job.config.measure.until ? done : 0;
  job.measures_roof = !results.quick;
  for (const CaseResult& other : results.cases) {
    // A roof, once known, is passed on to every later repeat.
    if (!other.repeats.empty() && other.repeats.back().measured.roof &&
        share_a_roof(other.config, job.config)) {
      job.roof = other.repeats.back().measured.roof;
      return;
    }
  }
}

void settle_status(CaseResult& result) {
  const int64_t wanted = result.config.measure.repeats;
  const int64_t done = std::ssize(result.repeats);
  const int64_t missed = count_misses(result.repeats);
  if (missed > dropped_at_each_end(wanted)) {
    result.status = Status::missed_target;
    result.error = (wanted == 1 ? ""
                                : count_text(missed) + " of " + counted(done, "repeat") +
                                      " did not arrive; in the last, ") +
                   result.repeats.back().measured.unmeasured.at(seconds_to_target) +
                   "; allow more measure.epochs, steps or seconds";
  } else if (done >= wanted) {
    result.status = Status::ok;
  }
}

}  // namespace plugbench
