#include <doctest/doctest.h>

#include "tests/backends/agreement.hpp"
#include "tests/backends/op_table.hpp"

using namespace testing;

TEST_CASE("every gradient of the reference equals the slope of its loss") {
  for (const OpCase& each : op_table()) {
    INFO(each.name);
    // The others show that the comparison can fail.
    const std::string failures = compare_with_slopes(each.network);
    CHECK_MESSAGE(failures.empty() == each.differentiable, failures);
  }
}
