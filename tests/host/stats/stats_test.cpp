#include "core/base/stats/stats.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <plugbench/random.hpp>

#include "core/base/numeric/durations.hpp"

namespace plugbench {
namespace {

TEST_CASE("the interval uses the published values of Student's t") {
  // The standard errors are sqrt(1/2) and 1, and t is 2.776445 for 4 degrees and 12.706205 for 1.
  const Interval five = mean_interval(std::vector<double>{1, 2, 3, 4, 5});
  const auto bounds = five.ci95.value_or(std::array<double, 2>{});
  CHECK(five.mean == 3);
  CHECK(bounds[0] == doctest::Approx(3 - 2.776445 * std::sqrt(0.5)));
  CHECK(bounds[1] == doctest::Approx(3 + 2.776445 * std::sqrt(0.5)));
  CHECK(mean_interval(std::vector<double>{9, 11}).ci95.value_or(bounds)[1] ==
        doctest::Approx(22.706205));
}

TEST_CASE("one observation has no interval and none has no summary") {
  CHECK_FALSE(mean_interval(std::vector<double>{4}).ci95);
  CHECK_THROWS(mean_interval({}));
  CHECK_THROWS(quantile(std::vector<double>{}, 0.5));
  CHECK_THROWS(quantile(Histogram{}, 0.5));
}

TEST_CASE("a quantile interpolates between ranks") {
  const std::vector<double> sample{40, 10, 30, 20};
  CHECK(quantile(sample, 0) == 10);
  CHECK(quantile(sample, 0.5) == 25);
  CHECK(quantile(sample, 0.9) == doctest::Approx(37));
  CHECK(quantile(sample, 1) == 40);
}

TEST_CASE("merged histograms give the exact quantiles to a twentieth of a percent") {
  const pb::Random random(5);
  std::vector<double> all;
  Histogram merged;
  for (int part = 0; part < 3; ++part) {
    HistogramBuilder builder;
    for (int i = 0; i < 500; ++i) {
      all.push_back(std::pow(10.0, 10.0 * random.fork(part).uniform(i) - 7));
      builder.add(all.back());
    }
    for (const auto& [bucket, count] : builder.histogram()) {
      merged[bucket] += count;
    }
  }
  for (const double share : {0.0, 0.01, 0.5, 0.95, 0.99, 1.0}) {
    CHECK(std::abs(quantile(merged, share) / quantile(all, share) - 1) < 0.000501);
  }
}

TEST_CASE("durations outside the histogram's range count as its ends") {
  HistogramBuilder builder;
  for (const double seconds : {0.0, -1.0, std::nan(""), 1e30, HUGE_VAL}) {
    builder.add(seconds);
  }
  const Histogram histogram = builder.histogram();
  REQUIRE(histogram.size() == 2);
  CHECK(histogram.begin()->second == 3);
  CHECK(histogram.rbegin()->second == 2);
}

}  // namespace
}  // namespace plugbench
