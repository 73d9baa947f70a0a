#include "plugins/backends/runtime/device_checks.hpp"

#include <chrono>
#include <cmath>
#include <format>

#include "plugins/backends/device/program.hpp"
#include "plugins/backends/ops/matmul.hpp"
#include "plugins/backends/runtime/attempts.hpp"
#include "plugins/backends/runtime/roof.hpp"
#include "plugins/backends/runtime/scratch.hpp"

namespace engine {
namespace {

class Deadline {
 public:
  explicit Deadline(double seconds) : end_(Clock::now() + std::chrono::duration<double>(seconds)) {}
  [[nodiscard]] bool has_passed() const { return Clock::now() >= end_; }

 private:
  using Clock = std::chrono::steady_clock;
  std::chrono::time_point<Clock, std::chrono::duration<double>> end_;
};

// y = a b', for square matrices, by the fastest of the device's first few kernels.
class SquareProduct {
 public:
  SquareProduct(Device& device, int32_t precision, int64_t side)
      : device_(device),
        precision_(precision),
        side_(side),
        op_(product_of(device.formats(precision, PB_LAYOUT_AUTO).compute, side)),
        scratch_(device, {op_.a, op_.b, op_.y}),
        sum_(allocate(device, sizeof(uint64_t))) {
    constexpr size_t most_candidates = 4;
    Attempts attempts(device);
    const Candidates offered =
        device.candidates(op_.call(), {PB_PHASE_TRAIN, precision, true, true});
    for (size_t i = 0; i < offered.size() && (i < most_candidates || !kernel_.run); ++i) {
      attempts.attempt(offered[i].name, [&] {
        Kernel kernel = offered[i].build();
        if (const double own = scratch_.seconds_of(kernel); own < seconds_) {
          seconds_ = own;
          kernel_ = std::move(kernel);
        }
      });
    }
    if (!kernel_.run) {
      throw attempts.error();
    }
  }

  [[nodiscard]] double seconds() const { return seconds_; }
  [[nodiscard]] double flops_per_second() const {
    return 2 * std::pow(static_cast<double>(side_), 3) / seconds_;
  }

  // Gives the result's checksum.
  uint64_t run() {
    device_.zero(scratch_.address_of(op_.y), op_.y.bytes());
    seconds_ = std::min(seconds_, scratch_.seconds_of(kernel_));
    uint64_t sum = 0;
    device_.zero(sum_.get(), sizeof(sum));
    device_.queue_checksum(scratch_.address_of(op_.y), op_.y.bytes(),
                           reinterpret_cast<uint64_t*>(sum_.get()));
    device_.copy_out(&sum, sum_.get(), sizeof(sum));
    return sum;
  }

  // Against fp64, for a fault that gives the same wrong bits each time.
  void check_some_elements() const {
    constexpr int64_t elements = 32;
    // Rounding to TF32 cuts each factor, and a 16-bit result is rounded once more.
    const double term_error = precision_ == PB_PRECISION_TF32 ? 0x1p-9 : 0x1p-16;
    const double result_error = op_.y.type.bits == 16 ? 0x1p-8 : 0;
    const pb::Random random(0);
    for (int64_t i = 0; i < elements; ++i) {
      const auto row = static_cast<int64_t>(random.below(side_, 2 * i));
      const auto column = static_cast<int64_t>(random.below(side_, 2 * i + 1));
      const std::vector<double> a = row_of(op_.a, row);
      const std::vector<double> b = row_of(op_.b, column);
      double exact = 0;
      double size = 0;
      for (int64_t k = 0; k < side_; ++k) {
        exact += a[k] * b[k];
        size += std::abs(a[k] * b[k]);
      }
      const double found = row_of(op_.y, row)[column];
      if (!(std::abs(found - exact) <= term_error * size + result_error * std::abs(exact))) {
        throw pb::Error(
            std::format("an element of a product is {:.7g}, where fp64 gives {:.7g}", found, exact),
            PB_WRONG);
      }
    }
  }

 private:
  static Matmul product_of(PbType type, int64_t side) {
    Buffers buffers;
    const auto matrix = [&] { return buffers.add(Storage::arena, {side, side}, type); };
    return {matrix(), matrix().viewed({side, side}, {1, side}), {}, matrix()};
  }

  // As it lies in memory.
  [[nodiscard]] std::vector<double> row_of(const Tensor& matrix, int64_t row) const {
    std::vector<double> values;
    pb::dispatch_real(matrix.type, [&]<class T>(T) {
      std::vector<T> stored(side_);
      device_.copy_out(stored.data(), scratch_.address_of(matrix) + row * side_ * sizeof(T),
                       side_ * sizeof(T));
      for (const T value : stored) {
        values.push_back(static_cast<float>(value));
      }
    });
    return values;
  }

  Device& device_;
  int32_t precision_;
  int64_t side_;
  Matmul op_;
  Scratch scratch_;
  Allocation sum_;
  Kernel kernel_;
  double seconds_ = Scratch::never;
};

}  // namespace

double check_products(Device& device, int32_t precision, double seconds) {
  // Only a device that is very slow, or short of memory, stops short of the largest size.
  constexpr double longest_seconds = 1;
  const int64_t largest = device.context().device.type == PB_DEVICE_CPU ? 2048 : 8192;
  std::optional<SquareProduct> product;
  for (int64_t side = 128;; side *= 4) {
    side = std::min(side, largest);
    product.emplace(device, precision, side);
    const auto next = static_cast<double>(std::min(4 * side, largest));
    if (side == largest || 2 * std::pow(next, 3) / product->flops_per_second() > longest_seconds ||
        16 * next * next > static_cast<double>(device.available_bytes())) {
      break;
    }
  }
  const Deadline deadline(seconds);
  const uint64_t first = product->run();
  product->check_some_elements();
  int64_t rounds = 1;
  do {
    ++rounds;
    if (product->run() != first) {
      throw pb::Error(std::format("the same product gave other bits in round {}", rounds),
                      PB_WRONG);
    }
  } while (!deadline.has_passed());
  return product->flops_per_second();
}

double check_bandwidth(Device& device, double seconds) {
  const Deadline deadline(seconds);
  double best = 0;
  do {
    best = std::max(best, measure_bandwidth(device));
  } while (!deadline.has_passed());
  return best;
}

uint64_t check_memory(Device& device, double share, double seconds) {
  constexpr uint64_t block_bytes = uint64_t{256} << 20U;
  constexpr int64_t least_passes = 6;
  const auto wanted = static_cast<uint64_t>(share * static_cast<double>(device.available_bytes()));
  const Deadline deadline(seconds);
  // The first touch of a page takes the time of a few passes.
  const Deadline growing(seconds / 3);
  PatternedMemory memory(device);
  do {
    memory.grow(std::min(block_bytes, wanted - memory.bytes()));
  } while (memory.bytes() + block_bytes <= wanted && !growing.has_passed());
  for (int64_t pass = 0; pass < least_passes || !deadline.has_passed(); ++pass) {
    memory.check_and_advance("memory lost what was written to it");
  }
  return memory.bytes();
}

PatternedMemory::PatternedMemory(Device& device)
    : device_(device), count_(allocate(device, sizeof(uint64_t))) {
  device.zero(count_.get(), sizeof(uint64_t));
}

uint64_t PatternedMemory::wrong_words() const {
  uint64_t count = 0;
  device_.copy_out(&count, count_.get(), sizeof(count));
  return count;
}

void* PatternedMemory::grow(uint64_t bytes) {
  const auto count = static_cast<int64_t>(bytes / sizeof(uint64_t));
  auto* words = reinterpret_cast<uint64_t*>(blocks_.emplace_back(allocate(device_, bytes)).get());
  passes_.push_back({words, count, words_, PatternPass::none, pattern_,
                     reinterpret_cast<uint64_t*>(count_.get())});
  words_ += count;
  device_.queue_pattern_pass(passes_.back());
  return words;
}

void PatternedMemory::check_and_advance(const std::string& cause) {
  for (PatternPass& pass : passes_) {
    pass.expected = pattern_;
    pass.next = pattern_ + 1;
    device_.queue_pattern_pass(pass);
  }
  ++pattern_;
  if (const uint64_t wrong = wrong_words(); wrong > 0) {
    throw pb::Error(std::format("{}: {} of {} words came back wrong in pass {}", cause, wrong,
                                words_, pattern_),
                    PB_WRONG);
  }
}

}  // namespace engine
