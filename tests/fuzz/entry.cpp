// libFuzzer's way into a harness, with limits on the time and the memory that an input may cost.
#include <algorithm>
#include <array>
#include <cstdint>
#include <ctime>
#include <random>

#include "tests/fuzz/harness.hpp"

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): the runtime's names
extern "C" {
size_t __sanitizer_get_allocated_size(const volatile void* block);
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void*, size_t),
                                              void (*)(const volatile void*));
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)

namespace {

constexpr size_t stretch_bytes = size_t{1} << 17U;
constexpr size_t inputs_for_each_stretch = 512;
// Gzip expands by up to 1032.
constexpr int64_t heap_bytes_per_byte = 1100;

struct Heap {
  int64_t bytes = 0;
  int64_t peak_bytes = 0;
};
thread_local Heap heap;

void count_allocation(const volatile void* /*block*/, size_t bytes) {
  heap.bytes += static_cast<int64_t>(bytes);
  heap.peak_bytes = std::max(heap.peak_bytes, heap.bytes);
}

void count_release(const volatile void* block) {
  heap.bytes -= static_cast<int64_t>(__sanitizer_get_allocated_size(block));
}

// Goes by CPU time, so that a busy machine makes no finding.
void parse_within_limits(std::string_view input) {
  heap = {};
  const std::clock_t start = std::clock();
  fuzz::accepts(input);
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  const int64_t peak_bytes = heap.peak_bytes;
  const auto [most_cpu_seconds, fixed_heap_bytes] = fuzz::allowance();
  const std::string subject = std::to_string(input.size()) + " bytes took ";
  fuzz::require(seconds < most_cpu_seconds, subject + std::to_string(seconds) + " s");
  fuzz::require(peak_bytes < fixed_heap_bytes + heap_bytes_per_byte * std::ssize(input),
                subject + std::to_string(peak_bytes) + " bytes of memory");
}

// Repeats two short pieces many times: a cost that grows as a square shows on no small input.
std::string stretched(std::string input, size_t seed) {
  std::mt19937_64 random(seed);
  std::array<size_t, 2> places{random() % input.size(), random() % input.size()};
  std::ranges::sort(places, std::greater());
  for (const size_t at : places) {
    const size_t longest = random() % 2 == 0 ? 4 : 32;
    const std::string piece = input.substr(at, 1 + random() % longest);
    std::string run;
    while (run.size() < stretch_bytes) {
      run += piece;
    }
    input.insert(at, run);
  }
  return input;
}

}  // namespace

[[gnu::weak]] fuzz::Allowance fuzz::allowance() {
  return {};
}

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  const char* corpus = std::getenv("FUZZ_CORPUS");
  int number = 0;
  for (const std::string& seed : corpus != nullptr ? fuzz::seeds() : std::vector<std::string>()) {
    const std::string name = "seed-" + std::to_string(++number);
    std::ofstream(std::filesystem::path(corpus) / name, std::ios::binary) << seed;
  }
  __sanitizer_install_malloc_and_free_hooks(count_allocation, count_release);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  parse_within_limits(input);
  // By the content, so that a saved finding replays.
  const size_t hash = std::hash<std::string_view>()(input);
  if (!input.empty() && hash % inputs_for_each_stretch == 0) {
    parse_within_limits(stretched(std::string(input), hash));
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming)
