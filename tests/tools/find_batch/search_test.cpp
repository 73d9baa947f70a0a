// The search on models whose costs are known.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include "core/tools/find_batch/batch_search.hpp"

namespace testing {
namespace {

using namespace plugbench;

constexpr double free_bytes = 16e9;

struct Planted final : BatchRunner {
  BatchPlan plan(int64_t batch_size) override {
    ++plans;
    const double bytes = 1e8 + row_bytes * static_cast<double>(batch_size);
    if (!takes(batch_size)) {
      return {.error = "not this size"};
    }
    return {bytes > free_bytes ? "too large" : "", bytes > free_bytes, on_gpu ? 0 : bytes,
            free_bytes, on_gpu ? bytes / free_bytes : 0};
  }

  BatchTrial run(int64_t batch_size, bool full) override {
    const auto rows = static_cast<double>(batch_size);
    const double bytes =
        1.3e8 + (row_bytes + unplanned_row_bytes) * rows + (rows > 100 ? jump_bytes : 0);
    if (on_gpu && bytes > free_bytes) {
      return {batch_size, full, "out of memory", true};
    }
    peak_bytes = std::max(peak_bytes, bytes);
    const double step = seconds(rows) * (1 + noise * std::abs(normal(random)));
    const bool stalls = !full && noise > 0 && normal(random) > 1.5;
    return {batch_size,
            full,
            "",
            false,
            rows / step,
            step,
            step * (stalls ? 3
                    : full ? tail
                           : 1 + noise),
            on_gpu ? 0 : bytes};
  }

  std::function<double(double)> seconds = [](double rows) { return 0.002 + 0.0005 * rows; };
  std::function<bool(int64_t)> takes = [](int64_t) { return true; };
  double row_bytes = 1e6;
  double unplanned_row_bytes = 0;
  double jump_bytes = 0;
  bool on_gpu = false;
  double noise = 0;
  double tail = 1;  // a full measurement's p99 over its median
  int plans = 0;
  double peak_bytes = 0;
  std::mt19937_64 random{5};  // NOLINT(bugprone-random-generator-seed): the same in every run
  std::normal_distribution<double> normal;
};

TEST_CASE("the best batch is within a quarter of the true one, and never over the budget") {
  Planted model;
  model.noise = 0.01;
  std::uniform_real_distribution<double> uniform;
  constexpr int searches = 500;
  int close = 0;
  for (int i = 0; i < searches; ++i) {
    const double row = 1e-5 * std::pow(300, uniform(model.random));
    const double fixed = 0.02 * uniform(model.random);
    model.seconds = [&](double rows) { return fixed + row * rows; };
    const BatchAnswer answer = search_batches(model, 32, {0.05});
    const auto best = static_cast<double>(answer.best_batch.value_or(0));
    REQUIRE(best > 0);
    REQUIRE(model.seconds(best) <= 0.05);
    REQUIRE(answer.trials.back().full);
    REQUIRE(answer.trials.size() < 30);
    close += best >= 0.75 * std::floor((0.05 - fixed) / row) ? 1 : 0;
  }
  MESSAGE("close ", close);
  CHECK(close >= 0.99 * searches);
}

TEST_CASE("a tail that only the full measurement shows lowers the answer") {
  Planted model;
  model.tail = 1.3;
  const BatchAnswer answer = search_batches(model, 32, {0.05});
  // 1.3 * (2 ms + 72 * 0.5 ms) is 49.4 ms.
  CHECK(answer.best_batch.value_or(0) <= 72);
  CHECK(answer.best_batch.value_or(0) >= 60);
  CHECK(answer.trials.back().batch_size == answer.best_batch);
}

TEST_CASE("a rate that peaks between two powers of two is found") {
  Planted model;
  model.seconds = [](double rows) { return 0.05 + 0.0005 * rows * (rows > 110 ? 4 : 1); };
  const BatchAnswer answer = search_batches(model, 32, {});
  CHECK(answer.best_batch.value_or(0) >= 96);
  CHECK(answer.best_batch.value_or(0) <= 110);
  CHECK(answer.search_limited_by == SearchLimit::rate);
}

TEST_CASE("the largest batch comes from a few plans, and is not run on the host") {
  Planted model;
  const BatchAnswer answer = search_batches(model, 1'000'000, {0.05});
  // 85% of 16 GB, less 130 MB, in rows of 1 MB.
  CHECK(static_cast<double>(answer.largest_batch.value_or(0)) ==
        doctest::Approx(13470).epsilon(0.011));
  CHECK(answer.largest_limited_by == LargestLimit::memory);
  CHECK_FALSE(answer.largest_ran);
  CHECK(model.peak_bytes < 1e9);
  CHECK(model.plans < 30);
  // The last trial takes another kernel, whose buffer is no cost of each row.
  model.jump_bytes = 4e7;
  CHECK(search_batches(model, 32, {0.05}).largest_batch > 13200);
}

TEST_CASE("memory that no plan counts is measured before it can fill the host") {
  for (const double unplanned : {5e4, 3e6, 1e8, 9e9}) {
    Planted model;
    model.seconds = [](double rows) { return 1 + 1e-7 * rows; };
    model.row_bytes = 4;
    model.unplanned_row_bytes = unplanned;
    const BatchAnswer answer = search_batches(model, 4096, {});
    CHECK(model.peak_bytes <= 0.86 * free_bytes);
    CHECK(static_cast<double>(answer.largest_batch.value_or(0)) ==
          doctest::Approx(std::floor(13.47e9 / unplanned)).epsilon(0.02));
    CHECK(answer.best_batch.has_value());
  }
}

TEST_CASE("a tight budget does not hide the memory that no plan counts") {
  Planted model;
  model.row_bytes = 4;
  model.unplanned_row_bytes = 1e6;
  const BatchAnswer answer = search_batches(model, 32, {0.004});
  CHECK(answer.best_batch == 3);
  CHECK(static_cast<double>(answer.largest_batch.value_or(0)) ==
        doctest::Approx(13470).epsilon(0.02));
}

TEST_CASE("a GPU's largest batch is run, and lowered until it holds") {
  Planted model;
  model.on_gpu = true;
  model.unplanned_row_bytes = 2e5;
  const BatchAnswer answer = search_batches(model, 32, {0.05});
  CHECK(answer.largest_ran);
  CHECK(answer.largest_batch.value_or(0) <= 13225);
  CHECK(answer.largest_batch.value_or(0) >= 11900);
}

TEST_CASE("a model's own limits on the batch are found and named") {
  Planted model;
  model.takes = [](int64_t rows) { return rows == 6; };
  const BatchAnswer fixed = search_batches(model, 6, {});
  CHECK(fixed.largest_batch == 6);
  CHECK(fixed.best_batch == 6);
  CHECK(fixed.largest_limited_by == LargestLimit::model);
  model.takes = [](int64_t rows) { return rows >= 2 && rows <= 50; };
  CHECK(search_batches(model, 32, {}).best_batch == 50);
  const BatchAnswer capped = search_batches(model, 32, {.most = 20});
  CHECK(capped.largest_batch == 20);
  CHECK(capped.largest_limited_by == LargestLimit::max_batch);
}

TEST_CASE("no batch is named where none is within the budget, or fits") {
  Planted model;
  const BatchAnswer slow = search_batches(model, 32, {0.001});
  CHECK_FALSE(slow.best_batch.has_value());
  CHECK(slow.largest_batch > 13000);
  CHECK(slow.error == "no batch was found within 1.000 ms: one of 1 takes 2.500 ms at p99");
  model.row_bytes = 2 * free_bytes;
  const BatchAnswer large = search_batches(model, 32, {});
  CHECK(large.error == "too large");
  CHECK(large.trials.empty());
}

}  // namespace
}  // namespace testing
