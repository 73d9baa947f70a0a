#include <doctest/doctest.h>

#include "tests/fuzz/harness.hpp"

TEST_CASE("the seeds are accepted and no cut or changed byte is a finding") {
  int refused = 0;
  for (const std::string& seed : fuzz::seeds()) {
    CAPTURE(seed);
    CHECK(fuzz::accepts(seed));
    for (size_t at = 0; at < seed.size(); at += 1 + seed.size() / 64) {
      CAPTURE(at);
      std::string changed = seed;
      changed[at] = static_cast<char>(~changed[at]);
      refused += fuzz::accepts(changed) ? 0 : 1;
      refused += fuzz::accepts(seed.substr(0, at)) ? 0 : 1;
    }
  }
  CHECK(refused > 0);
}
