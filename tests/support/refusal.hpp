// Checks what a refusal says.
#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <initializer_list>
#include <plugbench/error.hpp>
#include <string>

namespace testing {

inline void check_refusal(const std::function<void()>& action,
                          std::initializer_list<std::string> phrases, PbStatus status = PB_FAILED) {
  try {
    action();
    FAIL_CHECK("nothing was refused");
  } catch (const pb::Error& error) {
    const std::string message = error.what();
    CAPTURE(message);
    CHECK(error.status() == status);
    for (const std::string& phrase : phrases) {
      CAPTURE(phrase);
      CHECK(message.find(phrase) != std::string::npos);
    }
  }
}

}  // namespace testing
