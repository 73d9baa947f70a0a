#include "plugins/backends/host/host_device.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstring>
#include <fstream>
#include <numeric>

#include "core/base/numeric/checksum.hpp"
#include "core/base/system/machine/free_memory.hpp"

namespace host {

HostDevice::HostDevice(int32_t index, const PbContext& context) : context_(context) {
  if (index != 0) {
    throw pb::Unsupported("there is no device " + std::to_string(index) + "; the host is device 0");
  }
}

void HostDevice::describe_device(int32_t /*index*/, const pb::Report& report) {
  std::ifstream processors("/proc/cpuinfo");
  std::string name = "CPU";
  for (std::string line; std::getline(processors, line);) {
    if (const size_t colon = line.find(": ");
        line.starts_with("model name") && colon != std::string::npos) {
      name = line.substr(colon + 2);
      break;
    }
  }
  report.property("name", name);
}

void* HostDevice::allocate(int32_t /*memory*/, uint64_t bytes) {
  const uint64_t mapped = std::max<uint64_t>(bytes, 1);
  void* address = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) {
    throw pb::Error("the host could not give " + std::to_string(bytes) + " bytes",
                    PB_OUT_OF_MEMORY);
  }
  // Strided access to large tensors misses the TLB with small pages. This is only a wish.
  madvise(address, mapped, MADV_HUGEPAGE);
  memory_counter_.add(address, mapped);
  return address;
}

void HostDevice::release(int32_t /*memory*/, void* address) noexcept {
  if (const uint64_t bytes = memory_counter_.remove(address); bytes > 0) {
    munmap(address, bytes);
  }
}

uint64_t HostDevice::available_bytes() const {
  return plugbench::free_memory_bytes();
}

void HostDevice::zero(void* target, uint64_t bytes) {
  constexpr int64_t grain = int64_t{1} << 22;
  pb::parallel_ranges(
      context_, static_cast<int64_t>(bytes), grain, [=](int64_t begin, int64_t end) {
        std::memset(static_cast<std::byte*>(target) + begin, 0, static_cast<size_t>(end - begin));
      });
}

void HostDevice::copy_in(void* target, const void* source, uint64_t bytes) {
  std::memcpy(target, source, bytes);
}

void HostDevice::copy_out(void* target, const void* source, uint64_t bytes) {
  std::memcpy(target, source, bytes);
}

void HostDevice::queue_checksum(const void* source, uint64_t bytes, uint64_t* sum) {
  constexpr int64_t grain = int64_t{1} << 18;
  pb::parallel_ranges(
      context_, static_cast<int64_t>(bytes), grain, [=](int64_t begin, int64_t end) {
        uint64_t part = 0;
        pb::vectorized([&] {
          part = plugbench::checksum_of(static_cast<const std::byte*>(source) + begin, end - begin,
                                        begin / int64_t{sizeof(uint32_t)});
        });
        std::atomic_ref(*sum) += part;
      });
}

void HostDevice::queue_pattern_pass(const engine::PatternPass& pass) {
  constexpr int64_t grain = int64_t{1} << 16;
  pb::parallel_ranges(context_, pass.count, grain, [&](int64_t begin, int64_t end) {
    uint64_t wrong = 0;
    pb::vectorized([&, own = pass] {
      for (int64_t i = begin; i < end; ++i) {
        wrong += own.words[i] != engine::pattern_word(own.expected, own.first_index + i) ? 1 : 0;
        own.words[i] = engine::pattern_word(own.next, own.first_index + i);
      }
    });
    std::atomic_ref(*pass.wrong_words) += pass.expected != engine::PatternPass::none ? wrong : 0;
  });
}

double HostDevice::seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

engine::Kernel make_kernel(const engine::CheckFinite& operation) {
  return {"check finite", [gradient = operation.gradient](const engine::Frame& frame) {
            const float* values = frame.at<float>(gradient);
            if (!std::all_of(values, values + gradient.count(),
                             [](float value) { return std::isfinite(value); })) {
              frame.block->state.skip = 1;
            }
          }};
}

engine::Kernel make_kernel(const engine::AdjustLossScale& /*operation*/) {
  return {"adjust loss scale",
          [](const engine::Frame& frame) { frame.block->adjust_loss_scale(); }};
}

engine::Kernel make_kernel(const engine::AddSquares& operation) {
  static constexpr int64_t grain = int64_t{1} << 16;
  const int64_t count = operation.gradient.count();
  const int64_t tasks = (count + grain - 1) / grain;
  const auto run = [=](const engine::Frame& frame) {
    const float* values = frame.at<float>(operation.gradient);
    auto* sums = frame.workspace<double>();
    pb::parallel_ranges(frame.context, count, grain, [&](int64_t begin, int64_t end) {
      sums[begin / grain] = std::transform_reduce(values + begin, values + end, 0.0, std::plus<>(),
                                                  [](double value) { return value * value; });
    });
    const double scale = frame.block->state.gradient_scale;
    frame.block->gradient_squares += scale * scale * std::accumulate(sums, sums + tasks, 0.0);
  };
  return {"sum of squares", run, tasks * sizeof(double)};
}

engine::Kernel make_kernel(const engine::ClipGradients& operation) {
  return {"clip gradients",
          [operation](const engine::Frame& frame) { frame.block->clip_gradients(operation.norm); }};
}

}  // namespace host
