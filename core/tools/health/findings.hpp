// What `plugbench health` finds. The structs mirror health.json; see docs/reference/results.md.
#pragma once

#include "core/host/results/results.hpp"

namespace plugbench::health {

// From the best to the worst.
BOOST_DEFINE_ENUM_CLASS(Verdict, healthy, inconclusive, suspect, faulty)

inline constexpr int file_format = 1;
inline constexpr const char* json_file_name = "health.json";

// In place of a device, for what belongs to no one device.
inline constexpr const char* whole_node = "node";
inline constexpr const char* network = "network";

struct Check {
  std::string name;
  std::string variant;  // such as a precision or a direction
  std::string node;
  std::string device;
  std::optional<double> value;
  std::string unit;
  std::optional<double> expected;
  std::optional<double> limit;  // that the value must not pass
  std::string basis;
  Verdict verdict = Verdict::healthy;
  std::string reason;       // for any other verdict
  std::string disturbance;  // other work that may have slowed it
};

struct DeviceFacts {
  std::string device;  // "cuda:0", or "cpu", or "cpu:1" for one of several sockets
  std::string model;
  std::optional<int32_t> cores;  // only a socket has these two
  std::string instruction_set;
  Metrics attributes;       // a GPU's, as in draft/device_checks.h
  Timeline timeline;        // of its soak
  bool is_virtual = false;  // a socket under a hypervisor
};

struct Node {
  std::string name;
  std::string host;
  std::string cpu;
  std::string system;
  Verdict verdict = Verdict::healthy;
  std::vector<DeviceFacts> devices;
  std::vector<std::string> notes;
};

struct Link {
  std::string from;
  std::string to;
  int64_t round = 0;
  std::optional<double> bytes_per_second;  // each way; none if it never answered
};

struct Findings {
  int format = file_format;
  Verdict verdict = Verdict::healthy;
  std::string summary;
  std::string plugbench;
  std::string started;  // ISO 8601, in UTC
  double seconds = 0;
  std::vector<Check> checks;
  std::vector<Node> nodes;  // the worst first
  std::vector<Link> links;
  std::vector<std::string> notes;
};

inline bool is_rate(const Check& check) {
  return check.unit.ends_with("/s");
}

}  // namespace plugbench::health
