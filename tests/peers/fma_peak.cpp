// Measures the fp32 multiply-add peak of this machine, in each of its vector instruction sets.
//
//   fma_peak [THREADS]
//
// Every thread runs chains of multiply-adds that never leave the registers.
#include <algorithm>
#include <barrier>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <string_view>
#include <thread>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fma_peak.cpp"
#include <hwy/foreach_target.h>

// This must come after foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace peak::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Returns the number of floating-point operations that it did.
double multiply_and_add(int64_t rounds) {
  // Enough to hide the latency of every multiplier, with registers left for the two constants.
  constexpr int chains = HWY_REGISTERS * 3 / 4;
  const hn::ScalableTag<float> tag;
  // The compiler may neither know the inputs nor drop the result.
  volatile float opaque = 0.5F;
  const auto half = hn::Set(tag, opaque);
  hn::Vec<decltype(tag)> values[chains];
  for (auto& value : values) {
    value = hn::Set(tag, opaque);
  }
  for (int64_t round = 0; round < rounds; ++round) {
    HWY_UNROLL(24)
    for (auto& value : values) {
      value = hn::MulAdd(value, half, half);
    }
  }
  for (const auto& value : values) {
    opaque = hn::ReduceSum(tag, value);
  }
  return 2.0 * chains * static_cast<double>(hn::Lanes(tag)) * static_cast<double>(rounds);
}

}  // namespace peak::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peak {
namespace {

HWY_EXPORT(multiply_and_add);

// The GFLOP/s of each trial, in rising order. A trial lasts until its slowest thread is done.
std::vector<double> measure(int threads) {
  using Clock = std::chrono::steady_clock;
  constexpr int trials = 101;
  constexpr int64_t rounds = int64_t{1} << 21;
  const double operations = HWY_DYNAMIC_DISPATCH(multiply_and_add)(rounds) * threads;
  std::vector<double> rates;
  rates.reserve(trials);
  auto start = Clock::now();
  std::barrier finish(threads, [&]() noexcept {
    const auto now = Clock::now();
    rates.push_back(operations / std::chrono::duration<double, std::nano>(now - start).count());
    start = now;
  });
  std::vector<std::thread> pool(threads);
  for (std::thread& thread : pool) {
    thread = std::thread([&] {
      for (int trial = 0; trial < trials; ++trial) {
        HWY_DYNAMIC_DISPATCH(multiply_and_add)(rounds);
        finish.arrive_and_wait();
      }
    });
  }
  for (std::thread& thread : pool) {
    thread.join();
  }
  std::ranges::sort(rates);
  return rates;
}

}  // namespace
}  // namespace peak

int main(int argc, char** argv) {
  constexpr int most_threads = 4096;
  int threads = static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
  if (argc > 1) {
    const std::string_view text = argv[1];
    const auto [end, error] = std::from_chars(text.begin(), text.end(), threads);
    if (argc > 2 || error != std::errc() || end != text.end() || threads < 1 ||
        threads > most_threads) {
      std::fprintf(stderr, "usage: fma_peak [THREADS], with 1 to %d threads\n", most_threads);
      return 2;
    }
  }
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const std::vector<double> rates = peak::measure(threads);
    std::printf("%-8s threads %d   best %7.1f   median %7.1f GFLOP/s\n", hwy::TargetName(target),
                threads, rates.back(), rates[rates.size() / 2]);
  }
}
#endif
