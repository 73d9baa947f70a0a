#include "plugins/backends/cuda/monitor.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <format>
#include <map>
#include <plugbench/error.hpp>
#include <sstream>

namespace gpu {
namespace {

// A metric, or else a property with the reason.
void report_if_read(const pb::Report& report, const char* name, const auto& read) {
  try {
    report.metric(name, read());
  } catch (const pb::Error& error) {
    report.property(name, error.what());
  }
}

}  // namespace

template <class... Parameters>
nvml::Status Monitor::call(nvml::Function<Parameters...> function,
                           std::type_identity_t<Parameters>... arguments) const {
  void* address = dlsym(library_, function.name);
  if (address == nullptr) {
    throw pb::Error(std::string("this driver's NVML lacks ") + function.name);
  }
  return reinterpret_cast<nvml::Status (*)(Parameters...)>(address)(arguments...);
}

void Monitor::check(nvml::Status status) const {
  if (status != nvml::success) {
    const auto text_of =
        reinterpret_cast<const char* (*)(nvml::Status)>(dlsym(library_, nvml::error_text.name));
    throw pb::Error("NVML answers " + (text_of != nullptr ? std::format("'{}'", text_of(status))
                                                          : std::to_string(status)));
  }
}

// The library is never unloaded, because it may leave threads behind.
Monitor::Monitor(const std::string& pci_address)
    : library_(dlopen(nvml::library_name, RTLD_NOW | RTLD_LOCAL)) {
  if (library_ == nullptr) {
    failure_ = std::string("NVML cannot be loaded: ") + dlerror();
    return;
  }
  try {
    check(call(nvml::start));
    started_ = true;
    check(call(nvml::card_at, pci_address.c_str(), &card_));
  } catch (const pb::Error& error) {
    failure_ = error.what() + (started_ ? " for the card at " + pci_address : " on starting");
  }
}

Monitor::~Monitor() {
  if (void* free = events_ != nullptr ? dlsym(library_, nvml::free_events.name) : nullptr) {
    reinterpret_cast<nvml::Status (*)(nvml::EventSet*)>(free)(events_);
  }
  if (void* stop = started_ ? dlsym(library_, nvml::stop.name) : nullptr) {
    reinterpret_cast<nvml::Status (*)()>(stop)();
  }
}

nvml::Card* Monitor::card() const {
  if (!failure_.empty()) {
    throw pb::Error(failure_);
  }
  return card_;
}

template <class Value>
double Monitor::read(auto function, auto... arguments) const {
  Value value = 0;
  check(call(function, card(), arguments..., &value));
  return static_cast<double>(value);
}

void Monitor::describe(const pb::Report& report) const {
  std::map<std::string, std::string> names_by_reason;
  const auto add = [&](const char* name, double divisor, auto function, auto... arguments) {
    try {
      report.property(name, std::format("{}", read(function, arguments...) / divisor));
    } catch (const pb::Error& error) {
      std::string& names = names_by_reason[error.what()];
      names.append(names.empty() ? "" : ", ").append(name);
    }
  };
  add("pci_width", 1, nvml::link_width);
  add("pci_max_width", 1, nvml::max_link_width);
  add("power_limit_watts", 1000, nvml::limit_milliwatts);
  // The clocks of the moment would be those of an idle card.
  add("sm_clock_mhz", 1, nvml::max_clock_mhz, nvml::sm_clock);
  add("memory_clock_mhz", 1, nvml::max_clock_mhz, nvml::memory_clock);
  std::string unread;
  for (const auto& [reason, names] : names_by_reason) {
    unread += std::format("{}{} ({})", unread.empty() ? "" : "; ", names, reason);
  }
  if (!unread.empty()) {
    report.property("unread", unread);
  }
}

std::pair<int, int> Monitor::driver_release() const {
  std::array<char, nvml::driver_version_bytes> text{};
  check(call(nvml::driver_version, text.data(), nvml::driver_version_bytes));
  std::pair<int, int> release;
  char dot = 0;
  if (!(std::istringstream(text.data()) >> release.first >> dot >> release.second)) {
    throw pb::Error(std::format("NVML gives the driver's version as '{}'", text.data()));
  }
  return release;
}

// The sum over the causes. A card that counts only some of them is still worth hearing.
double Monitor::throttled_seconds(bool with_power_cap) const {
  nvml::Card* handle = card();
  std::vector<nvml::Field> fields;
  for (const uint32_t id : nvml::throttling_fields(driver_release())) {
    fields.push_back({id});
  }
  fields.erase(fields.begin(), fields.begin() + (with_power_cap ? 0 : 1));
  check(call(nvml::fields, handle, static_cast<int32_t>(fields.size()), fields.data()));
  if (std::ranges::count(fields, nvml::success, &nvml::Field::status) == 0) {
    check(fields[0].status);
  }
  double seconds = 0;
  for (const nvml::Field& field : fields) {
    if (field.status != nvml::success) {
      continue;
    }
    if (field.type != nvml::unsigned_long_type && field.type != nvml::unsigned_long_long_type) {
      throw pb::Error(std::format("NVML gives field {} the type {}", field.id, field.type));
    }
    seconds += static_cast<double>(field.value) / 1e9;
  }
  return seconds;
}

// By count, since in a container NVML's process ids are the host's and none is ours.
double Monitor::other_processes() const {
  uint32_t count = 0;
  const nvml::Status status = call(nvml::compute_processes, card(), &count, nullptr);
  if (status != nvml::insufficient_size) {
    check(status);
  }
  if (count == 0) {
    throw pb::Error("NVML lists no process on the card, not even this one");
  }
  return count - 1;
}

void Monitor::read_counters(const pb::Report& report) const {
  report_if_read(report, "energy_joules", [&] { return read<uint64_t>(nvml::millijoules) / 1e3; });
  report_if_read(report, "throttled_seconds", [&] { return throttled_seconds(true); });
  report_if_read(report, "other_processes", [&] { return other_processes(); });
}

void Monitor::read_sensors(const pb::Report& report) const {
  report_if_read(report, "clock_mhz", [&] { return read(nvml::clock_mhz, nvml::sm_clock); });
  report_if_read(report, "temperature_celsius",
                 [&] { return read(nvml::celsius, nvml::die_sensor); });
  report_if_read(report, "power_watts", [&] { return read(nvml::milliwatts) / 1e3; });
}

std::map<std::string, double> Monitor::attributes() const {
  std::map<std::string, double> found;
  const auto add = [&](const char* name, double divisor, auto function, auto... arguments) {
    try {
      found.emplace(name, read(function, arguments...) / divisor);
    } catch (const pb::Error&) {  // NOLINT(bugprone-empty-catch): its absence says so
    }
  };
  add("link_width", 1, nvml::link_width);
  add("full_link_width", 1, nvml::max_link_width);
  add("link_generation", 1, nvml::link_generation);
  add("full_link_generation", 1, nvml::max_link_generation);
  add("power_limit_watts", 1000, nvml::limit_milliwatts);
  add("full_power_limit_watts", 1000, nvml::default_limit_milliwatts);
  add("full_clock_mhz", 1, nvml::max_clock_mhz, nvml::sm_clock);
  add("memory_clock_mhz", 1, nvml::max_clock_mhz, nvml::memory_clock);
  add("bus_bits", 1, nvml::bus_bits);
  return found;
}

void Monitor::collect_xids() {
  // These tell of a program's own fault, or of its being killed.
  constexpr std::array<uint64_t, 4> of_programs{13, 31, 43, 45};
  nvml::Card* handle = card();
  if (events_ == nullptr) {
    check(call(nvml::create_events, &events_));
  }
  if (!is_registered_) {
    check(call(nvml::register_events, handle, nvml::xid_event, events_));
    is_registered_ = true;
  }
  nvml::Event event;
  for (nvml::Status status = 0;
       (status = call(nvml::next_event, events_, &event, 0)) != nvml::timeout;) {
    check(status);
    if (std::ranges::count(of_programs, event.xid) == 0) {
      ++xids_[event.xid];
    }
  }
}

void Monitor::read_errors(const pb::Report& report) {
  for (const auto& [name, kind] : {std::pair{"corrected_errors", nvml::corrected},
                                   {"uncorrected_errors", nvml::uncorrected}}) {
    report_if_read(report, name, [&, kind = kind] {
      return read<uint64_t>(nvml::ecc_errors, kind, nvml::since_driver_load);
    });
  }
  report_if_read(report, "link_replays", [&] { return read(nvml::link_replays); });
  report_if_read(report, "hot_seconds", [&] { return throttled_seconds(false); });
  report_if_read(report, "xid_errors", [&] {
    collect_xids();
    double count = 0;
    std::string numbers;
    for (const auto& [xid, times] : xids_) {
      count += static_cast<double>(times);
      numbers += std::format("{}{}", numbers.empty() ? "" : ", ", xid);
    }
    report.property("xids", numbers);
    return count;
  });
}

}  // namespace gpu
