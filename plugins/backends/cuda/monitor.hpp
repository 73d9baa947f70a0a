// What only NVML knows of a card. Nothing here fails: what cannot be read is given a reason.
#pragma once

#include <map>
#include <plugbench/report.hpp>
#include <string>
#include <type_traits>

#include "plugins/backends/cuda/nvml.hpp"

namespace gpu {

class Monitor {
 public:
  // By its address, because NVML numbers cards without regard to CUDA_VISIBLE_DEVICES.
  explicit Monitor(const std::string& pci_address);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor();

  // The link's width, the power limit and the highest clocks. The property "unread" names those
  // that are missing, with the reason.
  void describe(const pb::Report& report) const;
  // As the back end interface's slot, for a process that has a context on the card.
  void read_counters(const pb::Report& report) const;
  void read_sensors(const pb::Report& report) const;
  // Those of the device checks' attributes that are no rates, and "memory_clock_mhz" and
  // "bus_bits".
  [[nodiscard]] std::map<std::string, double> attributes() const;
  // As the device checks' slot. XID errors count from the first call on.
  void read_errors(const pb::Report& report);

 private:
  // Throws pb::Error where NVML lacks the function.
  template <class... Parameters>
  nvml::Status call(nvml::Function<Parameters...> function,
                    std::type_identity_t<Parameters>... arguments) const;
  // Throws pb::Error for any status but success.
  void check(nvml::Status status) const;
  // Throws pb::Error where it cannot be reached.
  [[nodiscard]] nvml::Card* card() const;

  // Throws pb::Error where it cannot be read.
  template <class Value = uint32_t>
  [[nodiscard]] double read(auto function, auto... arguments) const;

  [[nodiscard]] std::pair<int, int> driver_release() const;
  [[nodiscard]] double throttled_seconds(bool with_power_cap) const;
  [[nodiscard]] double other_processes() const;
  void collect_xids();

  void* library_;
  bool started_ = false;
  nvml::Card* card_ = nullptr;
  std::string failure_;  // why there is no card
  nvml::EventSet* events_ = nullptr;
  bool is_registered_ = false;
  std::map<uint64_t, int64_t> xids_;  // how often each has come
};

}  // namespace gpu
