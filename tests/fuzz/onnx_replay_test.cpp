#include <doctest/doctest.h>

#include "tests/fuzz/harness.hpp"
#include "tests/fuzz/onnx_mutation.hpp"

TEST_CASE("no cut or changed model is a finding") {
  const std::vector<std::string> seeds = fuzz::seeds();
  REQUIRE(seeds.size() > 150);
  int accepted = 0;
  int refused = 0;
  uint64_t number = 0;
  for (const std::string& seed : seeds) {
    CHECK_FALSE(fuzz::accepts(seed.substr(0, seed.size() / 2)));
    for (int i = 0; i < 6; ++i) {
      ++number;
      CAPTURE(number);
      ++(fuzz::accepts(fuzz::mutated_model(seed, number)) ? accepted : refused);
    }
  }
  CHECK(accepted > 100);
  CHECK(refused > 100);
}
