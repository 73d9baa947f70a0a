#include "plugins/backends/cuda/device_checks.hpp"

#include <array>
#include <chrono>
#include <cmath>
#include <format>

#include "plugins/backends/cuda/cuda_device.hpp"
#include "plugins/backends/runtime/device_checks.hpp"

namespace gpu {
namespace {

CudaDevice& checked_device(void* device) {
  return static_cast<CudaDevice&>(*static_cast<engine::Device*>(device));
}

// Dense FLOPs for each multiprocessor and clock, summed in fp32, from NVIDIA's whitepapers. Where
// cards of one compute capability differ, it is the rate of the slower. 0 is not known.
struct ArchitectureRates {
  int capability;
  double fp32, tf32, narrow;
};
constexpr std::array<ArchitectureRates, 7> architecture_rates{{{75, 128, 0, 0},
                                                               {80, 128, 1024, 2048},
                                                               {86, 256, 256, 512},
                                                               {89, 256, 256, 512},
                                                               {90, 256, 2048, 4096},
                                                               {100, 256, 4096, 8192},
                                                               {120, 256, 256, 512}}};
// For each lane, by generation from 1.
constexpr std::array pcie_bytes_per_second{0.25e9, 0.5e9, 0.985e9, 1.969e9, 3.938e9, 7.563e9};

void report_attributes(const CudaDevice& device, const pb::Report& report) {
  const cudaDeviceProp properties = properties_of(device.context().device.index);
  std::map<std::string, double> found = Monitor(pci_address(properties)).attributes();
  const auto rates = std::ranges::find(architecture_rates, properties.major * 10 + properties.minor,
                                       &ArchitectureRates::capability);
  if (rates != architecture_rates.end()) {
    const double clocks = properties.multiProcessorCount * found["full_clock_mhz"] * 1e6;
    // The H20's tensor cores are cut to a fraction of their architecture's rate.
    const std::string name = std::string(properties.name) + " ";
    const bool is_cut =
        name.find(" H20 ") != std::string::npos || name.find(" H20-") != std::string::npos;
    found["fp32_flops_per_second"] = clocks * rates->fp32;
    found["tf32_flops_per_second"] = is_cut ? 0 : clocks * rates->tf32;
    found["bf16_flops_per_second"] = found["fp16_flops_per_second"] =
        is_cut ? 0 : clocks * rates->narrow;
  }
  // Two transfers for each clock.
  found["memory_bytes_per_second"] = 2 * found["memory_clock_mhz"] * 1e6 * found["bus_bits"] / 8;
  if (const auto generation = static_cast<size_t>(found["full_link_generation"]);
      generation >= 1 && generation <= pcie_bytes_per_second.size()) {
    found["link_bytes_per_second"] =
        pcie_bytes_per_second.at(generation - 1) * found["full_link_width"];
  }
  for (const auto& [name, value] : found) {
    if (value > 0) {
      report.metric(name, value);
    }
  }
}

// Memory on another GPU, which this one reaches directly where it can.
class PeerMemory {
 public:
  PeerMemory(int32_t own, int32_t other, uint64_t bytes) {
    int is_direct = 0;
    int rank = 0;
    check(cudaDeviceCanAccessPeer(&is_direct, own, other), "asking for a path between GPUs");
    if (is_direct != 0) {
      check(cudaDeviceGetP2PAttribute(&rank, cudaDevP2PAttrPerformanceRank, own, other),
            "asking for a path between GPUs");
      check(cudaDeviceEnablePeerAccess(other, 0), "opening a path between GPUs");
    }
    path = is_direct != 0 ? std::format("direct, rank {}", rank) : "through the host";
    check(cudaSetDevice(other), "selecting the other GPU");
    void* made = nullptr;
    cudaError_t status = cudaMalloc(&made, bytes);
    memory.reset(made);
    if (status == cudaSuccess && is_direct != 0) {
      status = cudaDeviceEnablePeerAccess(own, 0);
    }
    check(cudaSetDevice(own), "selecting the GPU");
    check(status, "preparing the other GPU");
  }

  std::string path;
  Owned<void*, cudaFree> memory;
};

void time_copies(CudaDevice& device, int32_t other, double seconds, const pb::Report& report) {
  const int32_t own = device.context().device.index;
  const uint64_t bytes = std::min(uint64_t{128} << 20U, device.available_bytes() / 32 * 8);
  engine::PatternedMemory memory(device);
  void* near = memory.grow(bytes);
  std::optional<PeerMemory> peer;
  Owned<void*, cudaFreeHost> pinned;
  if (other == PB_COPY_HOST) {
    pinned.reset(device.allocate(PB_MEMORY_PINNED, bytes));
  } else {
    peer.emplace(own, other, bytes);
  }
  cudaStream_t stream = device.stream(PB_QUEUE_COMPUTE);
  const auto time = [&](bool out) {
    return device.seconds_of([&] {
      void* far = peer ? peer->memory.get() : pinned.get();
      check(peer ? cudaMemcpyPeerAsync(out ? far : near, out ? other : own, out ? near : far,
                                       out ? own : other, bytes, stream)
                 : cudaMemcpyAsync(out ? far : near, out ? near : far, bytes,
                                   out ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice, stream),
            "copying");
    });
  };
  constexpr int least_rounds = 3;
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  double out_seconds = HUGE_VAL;
  double back_seconds = HUGE_VAL;
  for (int round = 0; round < least_rounds || std::chrono::steady_clock::now() < end; ++round) {
    out_seconds = std::min(out_seconds, time(true));
    device.queue_zero(near, bytes);
    back_seconds = std::min(back_seconds, time(false));
    memory.check_and_advance("a copy there and back changed the data");
  }
  report.metric("out", static_cast<double>(bytes) / out_seconds);
  report.metric("back", static_cast<double>(bytes) / back_seconds);
  report.property("path", peer ? peer->path : "pinned");
}

}  // namespace

PbDeviceChecks with_gpu_checks(PbDeviceChecks general) {
  general.copy = [](void* device, int32_t other, double seconds, const PbReport* report,
                    const PbError* error) {
    return pb::guard(
        error, [&] { time_copies(checked_device(device), other, seconds, pb::Report(report)); });
  };
  general.read_attributes = [](void* device, const PbReport* report, const PbError* error) {
    return pb::guard(error, [&] { report_attributes(checked_device(device), pb::Report(report)); });
  };
  general.open_errors = [](int32_t index, void** watch, const PbError* error) {
    return pb::guard(error, [&] { *watch = new Monitor(pci_address(properties_of(index))); });
  };
  general.read_errors = [](void* watch, const PbReport* report, const PbError* error) {
    return pb::guard(error, [&] { static_cast<Monitor*>(watch)->read_errors(pb::Report(report)); });
  };
  general.close_errors = [](void* watch) { delete static_cast<Monitor*>(watch); };
  return general;
}

}  // namespace gpu
