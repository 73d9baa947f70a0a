// What else ran during a stage, and what that does to the stage's checks.
#pragma once

#include <algorithm>
#include <format>

#include "core/base/text/units.hpp"
#include "core/tools/health/findings.hpp"

namespace plugbench::health {

struct OtherWork {
  double cpus = 1;  // that we may use
  double busy_cores = 0;
  double steal_fraction = 0;
  bool was_suspended = false;

  // Much of it leaves a timed check inconclusive. A little is only noted, which is enough to excuse
  // a slow figure: it may all have come in the moment that was slow.
  void mark(Check& check, bool on_gpu) const {
    if (!check.value || !check.disturbance.empty() ||
        (!is_rate(check) && check.name != slowdown_key)) {
      return;
    }
    // A socket's threads wait for each other, so one busy core holds them all up.
    const double much_cores = on_gpu ? cpus / 2 : 0.25 + cpus / 200;
    const double little_cores = on_gpu ? cpus / 4 : std::clamp(cpus / 50, 0.04, 0.25);
    const double much_steal = on_gpu ? 0.2 : 0.04;
    if (was_suspended) {
      check.disturbance = "the check was suspended";
    } else if (busy_cores > little_cores &&
               busy_cores / much_cores >= steal_fraction / much_steal) {
      check.disturbance = std::format("other processes kept {:.2f} cores busy", busy_cores);
    } else if (steal_fraction > much_steal / 4 || busy_cores > little_cores) {
      check.disturbance =
          "the hypervisor took " + percent_text(steal_fraction) + " of the CPU time";
    }
    if (check.verdict == Verdict::healthy &&
        (was_suspended || busy_cores > much_cores || steal_fraction > much_steal)) {
      check.verdict = Verdict::inconclusive;
      check.reason = check.disturbance;
    }
  }
};

}  // namespace plugbench::health
