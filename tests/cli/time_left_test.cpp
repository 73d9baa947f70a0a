#include "core/cli/time_left.hpp"

#include <doctest/doctest.h>

namespace plugbench {
namespace {

TEST_CASE("the time left follows the pace of this worker and then the length of earlier ones") {
  Results results;
  results.cases.resize(2);
  results.cases[0].config.measure.repeats = 2;
  results.cases[1].config.measure.repeats = 2;
  TimeLeft left;
  left.start(results, 0, Task::measure, 100);
  left.advance(0.25, 104);
  CHECK_FALSE(left.seconds(104));
  left.advance(0.5, 106);
  CHECK(left.seconds(106) == 4 + 3 * 10);
  left.finish(110);

  results.cases[0].repeats.emplace_back();
  left.start(results, 1, Task::measure, 110);
  CHECK(left.seconds(111) == 9 + 2 * 10);
  left.finish(112);

  results.cases[1].status = Status::crashed;
  left.start(results, 0, Task::measure, 112);
  CHECK(left.seconds(115) == 7);
  CHECK(left.seconds(500) == 0);
}

}  // namespace
}  // namespace plugbench
