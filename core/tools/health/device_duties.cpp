// The checks of one device, through its back end.
#include <plugbench/draft/device_checks.h>

#include <format>

#include "core/host/components/report_collector.hpp"
#include "core/tools/health/duties.hpp"

namespace plugbench::health {
namespace {

class CheckedDevice {
 public:
  explicit CheckedDevice(const Assignment& assignment)
      : assignment_(assignment),
        backend_(open_component(PB_KIND_BACKEND, assignment.backend, assignment.backend_file)),
        checks(backend_.table<PbDeviceChecks>(PB_DEVICE_CHECKS_ID)),
        device(backend_.name, backend_.table<PbBackendInterface>(PB_BACKEND_ID),
               assignment.devices.at(0), assignment.threads) {
    require_slots(backend_.name, {{"multiply", checks.multiply},
                                  {"stream_memory", checks.stream_memory},
                                  {"test_memory", checks.test_memory}});
  }

  [[nodiscard]] Check check(const char* name, const std::string& variant, const char* unit) const {
    return {.name = name, .variant = variant, .device = assignment_.device_name, .unit = unit};
  }

  // Sends the checks that `body` makes of `blank`, or else that one with the failure. It sends none
  // for what the device cannot do.
  void attempt(Check blank, const std::function<std::vector<Check>(Check)>& body) const {
    send({.stage = std::format("checking {} {}", blank.name, blank.variant)});
    try {
      send({.checks = body(blank)});
    } catch (const pb::Error& error) {
      if (error.status() != PB_UNSUPPORTED) {
        // A GPU's faults also show as calls that fail.
        const bool is_fault = error.status() == PB_WRONG ||
                              (device.asynchronous() && error.status() != PB_OUT_OF_MEMORY);
        blank.verdict = is_fault ? Verdict::faulty : Verdict::inconclusive;
        blank.reason = error.what();
        send({.checks = {blank}});
      }
    }
  }

  template <class Value>
  void measure(Check blank, auto slot, auto... arguments) const {
    attempt(std::move(blank), [&](Check one) {
      one.value = static_cast<double>(device.query<Value>(slot, arguments...));
      if (const double others = other_users(); others > 0 && is_rate(one)) {
        one.verdict = Verdict::inconclusive;
        one.reason = one.disturbance = "other processes were using the device";
      }
      return std::vector{one};
    });
  }

 private:
  [[nodiscard]] double other_users() const {
    ReportCollector report;
    if (device.table().read_counters != nullptr) {
      device.call(device.table().read_counters, report.sink());
    }
    return report.metrics["other_processes"];
  }

  const Assignment& assignment_;
  Component backend_;

 public:
  PbDeviceChecks checks;
  Device device;
};

}  // namespace

Component open_component(const char* kind, const std::string& name,
                         const std::filesystem::path& file) {
  Component component{name, file, find_component(open_plugin(file), kind, name)};
  if (component.raw == nullptr) {
    throw pb::Error(file.string() + " no longer holds '" + name + "'");
  }
  return component;
}

void check_compute(const Assignment& assignment) {
  // The system and other programs need much of a host's memory, and little of a GPU's.
  constexpr double share_of_gpu = 0.9;
  constexpr double share_of_host = 0.5;
  send({.stage = "opening the device"});
  const CheckedDevice own(assignment);
  const double seconds = assignment.request.seconds;
  for (const auto& [name, precision] : precision_names) {
    own.measure<double>(own.check("matmul", std::string(name), "FLOP/s"), own.checks.multiply,
                        precision, matmul_share * seconds);
  }
  own.measure<double>(own.check("memory", "bandwidth", "bytes/s"), own.checks.stream_memory,
                      bandwidth_share * seconds);
  own.measure<uint64_t>(
      own.check("memory", "patterns", "bytes"), own.checks.test_memory,
      own.device.asynchronous() ? share_of_gpu : share_of_host / assignment.processes,
      patterns_share * seconds);
}

void check_transfers(const Assignment& assignment) {
  send({.stage = "opening the device"});
  const CheckedDevice own(assignment);
  require_slots(assignment.backend,
                {{"copy", own.checks.copy}, {"read_attributes", own.checks.read_attributes}});
  const auto copy = [&](int32_t other, ReportCollector& found) {
    own.device.call(own.checks.copy, other, copy_share * assignment.request.seconds, found.sink());
  };
  own.attempt(own.check("transfer", "to the host", "bytes/s"), [&](Check out) {
    ReportCollector found;
    copy(PB_COPY_HOST, found);
    Check back = own.check("transfer", "from the host", "bytes/s");
    out.value = found.metrics["out"];
    back.value = found.metrics["back"];
    return std::vector{out, back};
  });
  // At once, since an idle link slows down to save power.
  ReportCollector attributes;
  own.device.call(own.checks.read_attributes, attributes.sink());
  send({.attributes = attributes.metrics});
  for (const int32_t peer : std::span(assignment.devices).subspan(1)) {
    const std::string peer_name = name_of(DeviceChoice{assignment.backend, peer});
    Check blank = own.check("transfer", "between GPUs", "bytes/s");
    blank.device += " to " + peer_name;
    own.attempt(blank, [&](Check out) {
      ReportCollector found;
      copy(peer, found);
      out.variant += ", " + found.properties["path"];
      Check back = out;
      back.device = peer_name + " to " + assignment.device_name;
      out.value = found.metrics["out"];
      back.value = found.metrics["back"];
      return std::vector{out, back};
    });
  }
}

void watch_errors(const Assignment& assignment) {
  struct Counter {
    const char* metric;
    Check check;
  };
  const std::array<Counter, 5> counters{
      {{"corrected_errors", {.name = "ecc", .variant = "corrected", .unit = "errors"}},
       {"uncorrected_errors", {.name = "ecc", .variant = "uncorrected", .unit = "errors"}},
       {"xid_errors", {.name = "xid", .unit = "errors"}},
       {"link_replays", {.name = "pcie", .variant = "replays", .unit = "replays"}},
       {"hot_seconds", {.name = "throttling", .variant = "for heat", .unit = "seconds"}}}};
  const Signals signals;
  const Component backend =
      open_component(PB_KIND_BACKEND, assignment.backend, assignment.backend_file);
  const auto checks = backend.table<PbDeviceChecks>(PB_DEVICE_CHECKS_ID);
  require_slots(backend.name, {{"open_errors", checks.open_errors},
                               {"read_errors", checks.read_errors},
                               {"close_errors", checks.close_errors}});
  std::vector<std::pair<Handle, Metrics>> watches;
  for (const int32_t index : assignment.devices) {
    void* opened = nullptr;
    call_as(backend.name, checks.open_errors, index, &opened);
    ReportCollector before;
    const Handle watch(opened, checks.close_errors);
    call_as(backend.name, checks.read_errors, opened, before.sink());
    watches.emplace_back(watch, before.metrics);
  }
  send({.stage = "watching"});
  try {
    while (true) {
      signals.wait(1);
    }
  } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): that is how it is asked to end
  }
  for (size_t i = 0; i < watches.size(); ++i) {
    const auto& [watch, before] = watches[i];
    ReportCollector after;
    call_as(backend.name, checks.read_errors, watch.get(), after.sink());
    const std::string device = name_of(DeviceChoice{assignment.backend, assignment.devices[i]});
    Message message;
    for (auto [metric, check] : counters) {
      const std::optional<double> first = number_at(before, metric);
      const std::optional<double> last = number_at(after.metrics, metric);
      check.device = device;
      if (!first) {
        message.notes.push_back(
            std::format("{}: {} cannot be read: {}", device, metric, after.properties[metric]));
        continue;
      }
      if (last) {
        check.value = *last - *first;
        check.variant += check.name == "xid" ? after.properties["xids"] : "";
      } else {
        check.verdict = Verdict::suspect;
        check.reason =
            "it could be read at the start, but not at the end: " + after.properties[metric];
      }
      message.checks.push_back(check);
    }
    if (const std::optional<double> earlier = number_at(before, "uncorrected_errors")) {
      message.checks.push_back({.name = "ecc",
                                .variant = "uncorrected before",
                                .device = device,
                                .value = earlier,
                                .unit = "errors"});
    }
    send(message);
  }
}

}  // namespace plugbench::health
