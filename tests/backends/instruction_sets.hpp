// Runs a test on each instruction set that the CPU back end is built for and this machine has.
#pragma once

#include <doctest/doctest.h>
#include <hwy/targets.h>

#include <memory>
#include <string>

namespace testing {

// Calls body(name). A kernel must be built and run within one call.
template <class Body>
void for_each_instruction_set(const Body& body) {
  const auto restore = [](const Body* /*body*/) { hwy::SetSupportedTargetsForTest(0); };
  const std::unique_ptr<const Body, decltype(restore)> restoring(&body);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const std::string name = hwy::TargetName(target);
    INFO("on ", name);
    body(name);
  }
}

}  // namespace testing
