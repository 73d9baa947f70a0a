#include "core/tools/health/judge.hpp"

#include <algorithm>
#include <format>

#include "core/base/text/units.hpp"
#include "core/tools/health/wording.hpp"

namespace plugbench::health {
namespace {

// The least shares of an expected rate. Cards of one model differ by some percent in their clocks
// under load, and CPUs by more. A transfer also depends on where its memory lies.
constexpr double least_for_gpu = 0.85;
constexpr double least_for_cpu = 0.75;
constexpr double least_for_transfer = 0.5;
// A card at its power limit stays far below its nominal rate of products.
constexpr double least_of_nominal_products = 0.3;
constexpr double least_of_nominal_memory = 0.55;
constexpr double least_of_nominal_link = 0.35;
constexpr double least_of_full_clock = 0.6;
constexpr double most_slowdown = 0.25;
constexpr double most_link_replays = 100;
constexpr double most_hot_seconds = 0.1;

// The devices of one run, by node and name.
class DeviceIndex {
 public:
  explicit DeviceIndex(const Findings& findings) {
    for (const Node& node : findings.nodes) {
      all_[{node.name, whole_node}] = {.model = node.cpu};
      for (const DeviceFacts& device : node.devices) {
        all_[{node.name, device.device}] = {device.device,     device.model, device.cores,     {},
                                            device.attributes, {},           device.is_virtual};
      }
    }
  }

  // For a copy between two, the first.
  [[nodiscard]] const DeviceFacts& of(const Check& check) const {
    const auto found = all_.find({check.node, check.device.substr(0, check.device.find(" to "))});
    return found != all_.end() ? found->second : none_;
  }

 private:
  std::map<std::pair<std::string, std::string>, DeviceFacts> all_;
  DeviceFacts none_;
};

// The values of checks that did the same work on the same kind of device.
class Precedents {
 public:
  // Siblings must have as many cores too. An accepted run that had more is a finding.
  explicit Precedents(bool are_siblings) : are_siblings_(are_siblings) {}

  void add(const Findings& findings) {
    const DeviceIndex devices(findings);
    for (const Check& check : findings.checks) {
      if (check.value && check.verdict == Verdict::healthy) {
        values_[key_of(check, devices.of(check))].push_back(*check.value);
      }
    }
    for (auto& [key, values] : values_) {
      std::ranges::sort(values);
    }
  }

  // Of an even number, the higher median, since a fault only ever lowers a value.
  [[nodiscard]] std::optional<std::pair<double, std::string>> expected(
      const Check& check, const DeviceFacts& device) const {
    const auto found = values_.find(key_of(check, device));
    if (found == values_.end() || (are_siblings_ && found->second.size() < 2)) {
      return std::nullopt;
    }
    const std::vector<double>& values = found->second;
    const auto count = std::ssize(values);
    return std::pair(is_rate(check) || are_siblings_ ? values[count / 2] : values.back(),
                     are_siblings_ ? "the median of " + counted(count, "sibling")
                                   : counted(count, "accepted figure"));
  }

 private:
  [[nodiscard]] std::string key_of(const Check& check, const DeviceFacts& device) const {
    return std::format("{}\n{}\n{}\n{}", check.name, check.variant, device.model,
                       are_siblings_ ? device.cores.value_or(0) : 0);
  }

  bool are_siblings_;
  std::map<std::string, std::vector<double>> values_;
};

// A timed check that other work may have slowed is not held against the device.
void condemn(Check& check, Verdict verdict, const std::string& reason) {
  if (check.verdict == Verdict::healthy) {
    check.verdict = check.disturbance.empty() ? verdict : Verdict::inconclusive;
    check.reason = reason + (check.disturbance.empty() ? "" : ", but " + check.disturbance);
  }
}

void expect_at_least(Check& check, double expected, double share, const std::string& basis) {
  check.expected = expected;
  check.limit = share * expected;
  check.basis = basis;
  if (check.value < check.limit) {
    condemn(check, Verdict::suspect,
            std::format("{}, where {} was expected from {}", value_text(check.value, check.unit),
                        value_text(expected, check.unit), basis));
  }
}

void expect_none(Check& check, double most, Verdict verdict, const std::string& basis,
                 const std::string& when) {
  check.expected = 0;
  check.limit = most;
  check.basis = basis;
  if (check.value > most) {
    condemn(check, verdict, value_text(check.value, check.unit) + " " + when);
  }
}

void judge_against_nominal(Check& check, const DeviceFacts& device) {
  const auto [attribute, share] =
      check.name == "matmul"
          ? std::pair(check.variant + "_flops_per_second", least_of_nominal_products)
      : check.name == "memory"
          ? std::pair(std::string("memory_bytes_per_second"), least_of_nominal_memory)
      : check.variant.ends_with("the host")
          ? std::pair(std::string("link_bytes_per_second"), least_of_nominal_link)
          : std::pair(std::string(), 0.0);
  if (const std::optional<double> nominal = number_at(device.attributes, attribute)) {
    expect_at_least(check, *nominal, share,
                    "the device's nominal rate, with a limit that no real GPU has yet met");
  }
}

void judge_against_precedents(Check& check, const DeviceFacts& device, const Precedents& accepted,
                              const Precedents& siblings) {
  // A hypervisor moves its guest's cores about, and with them their way to the memory.
  const bool moves_data = check.name == "transfer" || check.name == "allreduce" ||
                          check.name == "link" || (check.name == "memory" && device.is_virtual);
  const double share = !is_rate(check) ? 1
                       : moves_data    ? least_for_transfer
                       : device.cores  ? least_for_cpu
                                       : least_for_gpu;
  const Verdict given = check.verdict;
  check.basis = "there is no accepted run, sibling or nominal figure";
  judge_against_nominal(check, device);
  // Each basis can find a fault. Where none does, the best one is shown.
  for (const Precedents* precedents : {&siblings, &accepted}) {
    if (const auto found = precedents->expected(check, device); found && check.verdict == given) {
      expect_at_least(check, found->first, share, found->second);
    }
  }
}

void judge_check(Check& check, const DeviceFacts& device, const Precedents& accepted,
                 const Precedents& siblings) {
  const std::string counter = "a counter that should not rise";
  const std::string meanwhile = "during the checks";
  if (!check.value) {
    check.basis =
        check.basis.empty() ? "the check must finish, with the right results" : check.basis;
  } else if (is_rate(check) || check.name == "cores" || check.name == "gpus") {
    judge_against_precedents(check, device, accepted, siblings);
  } else if (check.name == slowdown_key) {
    expect_none(check, most_slowdown, Verdict::suspect, "the soak's own first quarter",
                "more time for a step at the soak's end than at its start");
  } else if (check.variant == "uncorrected before") {
    expect_none(check, 0, Verdict::suspect, counter, "since the driver was loaded");
  } else if (check.name == "ecc" || check.name == "xid") {
    expect_none(check, 0, check.variant == "corrected" ? Verdict::suspect : Verdict::faulty,
                counter, meanwhile);
  } else if (check.variant == "replays" || check.name == "throttling") {
    expect_none(check, check.name == "pcie" ? most_link_replays : most_hot_seconds,
                Verdict::suspect, counter, meanwhile);
  } else {
    check.basis = "every bit must come back as it was written";
  }
}

// The mean over the later half of the soak, when the device is warm.
std::optional<double> late_mean(const Timeline& timeline,
                                std::optional<double> SensorReadings::* sensor) {
  double sum = 0;
  double count = 0;
  for (const TimelinePoint& point : timeline) {
    if (point.seconds > timeline.back().seconds / 2 && point.sensors.*sensor) {
      sum += (point.sensors.*sensor).value_or(0);
      ++count;
    }
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

void add_attribute_checks(const Node& node, const DeviceFacts& device, std::vector<Check>& checks) {
  const Metrics& attributes = device.attributes;
  const auto add = [&](Check check, std::optional<double> value, const std::string& attribute,
                       double share, const char* basis) {
    if (const std::optional<double> full = number_at(attributes, "full_" + attribute);
        full && value) {
      check.node = node.name;
      check.device = device.device;
      check.value = value;
      expect_at_least(checks.emplace_back(check), *full, share, basis);
    }
  };
  const char* both_ends = "the most that the card and its slot allow";
  add({.name = "pcie", .variant = "width", .unit = "lanes"}, number_at(attributes, "link_width"),
      "link_width", 1, both_ends);
  add({.name = "pcie", .variant = "generation"}, number_at(attributes, "link_generation"),
      "link_generation", 1, both_ends);
  const std::optional<double> limit_watts = number_at(attributes, "power_limit_watts");
  add({.name = "power_limit", .unit = "W"}, limit_watts, "power_limit_watts", 1,
      "the card's default");
  // Small cards give up half their clock to stay within their power.
  const bool is_at_limit =
      limit_watts && late_mean(device.timeline, &SensorReadings::power_watts) >= 0.9 * *limit_watts;
  add({.name = "clock", .unit = "MHz"}, late_mean(device.timeline, &SensorReadings::clock_mhz),
      "clock_mhz", is_at_limit ? 0 : least_of_full_clock,
      is_at_limit ? "the card's highest clock, which its power limit rightly lowered"
                  : "the card's highest clock");
}

// What was checked must be what was accepted, and what its siblings have.
class Likeness {
 public:
  Likeness(const Findings& findings, std::span<const Findings> accepted)
      : has_accepted_(!accepted.empty()) {
    const auto count = [](const Findings& run, Counts& counts) {
      for (const Node& node : run.nodes) {
        for (const DeviceFacts& device : node.devices) {
          ++counts[device.model][device.instruction_set];
        }
      }
    };
    count(findings, siblings_);
    std::ranges::for_each(accepted, [&](const Findings& run) { count(run, accepted_); });
  }

  void add_checks(const Node& node, const DeviceFacts& device, std::vector<Check>& checks) const {
    Check check{.name = "instruction_set",
                .variant = device.instruction_set,
                .node = node.name,
                .device = device.device};
    const bool was_accepted = accepted_.contains(device.model);
    if (has_accepted_ && !was_accepted) {
      checks.push_back({.name = "model",
                        .node = node.name,
                        .device = device.device,
                        .basis = "the accepted runs",
                        .verdict = Verdict::inconclusive,
                        .reason = "no accepted run has a device called " + device.model});
    }
    const auto& sets = (was_accepted ? accepted_ : siblings_).at(device.model);
    if (device.instruction_set.empty() || (!was_accepted && sets.size() == 1)) {
      return;
    }
    const auto usual =
        std::ranges::max_element(sets, {}, [](const auto& one) { return one.second; });
    const auto own = sets.find(device.instruction_set);
    check.basis = was_accepted ? "the accepted runs" : "its siblings";
    if (own == sets.end() || own->second < usual->second ||
        (!was_accepted && 2 * own->second <= total(sets))) {
      const auto other =
          own == usual ? std::ranges::find_if(sets, [&](const auto& one) { return &one != &*own; })
                       : usual;
      condemn(check, Verdict::suspect,
              std::format("it uses {}, and {} used {}", device.instruction_set, check.basis,
                          other->first));
    }
    checks.push_back(check);
  }

 private:
  using Counts =
      std::map<std::string, std::map<std::string, int64_t>>;  // by model and instruction set

  static int64_t total(const std::map<std::string, int64_t>& sets) {
    int64_t sum = 0;
    std::ranges::for_each(sets, [&](const auto& one) { sum += one.second; });
    return sum;
  }

  bool has_accepted_;
  Counts accepted_;
  Counts siblings_;
};

// A node's own link is as fast as its best pair, since a slow partner lowers only that pair.
std::map<std::string, Check> links_of_nodes(const Findings& findings) {
  std::map<std::string, Check> best;
  for (const Link& link : findings.links) {
    for (const std::string& node :
         link.bytes_per_second ? std::vector{link.from, link.to} : std::vector<std::string>{}) {
      Check& check =
          best.try_emplace(
                  node, Check{.name = "link", .node = node, .device = network, .unit = "bytes/s"})
              .first->second;
      check.value = std::max(check.value, link.bytes_per_second);
    }
  }
  // The processors carry the traffic too.
  for (const Check& check : findings.checks) {
    if (best.contains(check.node) && check.verdict == Verdict::inconclusive &&
        !check.disturbance.empty()) {
      best[check.node].disturbance = check.disturbance;
    }
  }
  return best;
}

// For a pair that is slow, or silent, though each of its nodes is quick with another.
void add_pair_checks(Findings& findings, const std::map<std::string, Check>& nodes) {
  for (const Link& link : findings.links) {
    Check check{.name = "link",
                .variant = "pair",
                .node = link.from,
                .device = "link to " + link.to,
                .value = link.bytes_per_second,
                .unit = "bytes/s"};
    if (link.bytes_per_second) {
      const Check& from = nodes.at(link.from);
      const Check& to = nodes.at(link.to);
      check.disturbance = from.disturbance.empty() ? to.disturbance : from.disturbance;
      expect_at_least(check, std::min(from.value, to.value).value_or(0), least_for_transfer,
                      "each node's best link");
    } else {
      check.basis = "the check must finish";
      condemn(check, Verdict::faulty, "the two nodes did not finish their exchange");
    }
    if (check.verdict != Verdict::healthy) {
      findings.checks.push_back(check);
    }
  }
}

}  // namespace

std::optional<double> lowest_share(std::span<const Check* const> checks) {
  std::optional<double> lowest;
  for (const Check* check : checks) {
    if (is_rate(*check) && check->value && check->expected > 0) {
      lowest = std::min(lowest.value_or(HUGE_VAL),
                        check->value.value_or(0) / check->expected.value_or(1));
    }
  }
  return lowest;
}

std::map<std::string, std::vector<const Check*>> checks_by_node(const Findings& findings) {
  std::map<std::string, std::vector<const Check*>> found;
  for (const Check& check : findings.checks) {
    found[check.node].push_back(&check);
  }
  for (auto& [node, checks] : found) {
    std::ranges::stable_sort(checks, std::greater<>(), &Check::verdict);
  }
  return found;
}

void judge(Findings& findings, std::span<const Findings> accepted) {
  const std::map<std::string, Check> links = links_of_nodes(findings);
  for (const auto& entry : links) {
    findings.checks.push_back(entry.second);
  }
  Precedents earlier(false);
  std::ranges::for_each(accepted, [&](const Findings& run) { earlier.add(run); });
  Precedents siblings(true);
  siblings.add(findings);
  const DeviceIndex devices(findings);
  for (Check& check : findings.checks) {
    judge_check(check, devices.of(check), earlier, siblings);
  }
  add_pair_checks(findings, links);
  const Likeness likeness(findings, accepted);
  for (const Node& node : findings.nodes) {
    for (const DeviceFacts& device : node.devices) {
      add_attribute_checks(node, device, findings.checks);
      likeness.add_checks(node, device, findings.checks);
    }
  }

  auto by_node = checks_by_node(findings);
  for (Node& node : findings.nodes) {
    node.verdict =
        by_node[node.name].empty() ? Verdict::inconclusive : by_node[node.name].front()->verdict;
    findings.verdict = std::max(findings.verdict, node.verdict);
  }
  for (const Check* check : by_node[""]) {
    findings.verdict = std::max(findings.verdict, check->verdict);
  }
  std::ranges::stable_sort(findings.nodes, std::greater<>(), [&](const Node& node) {
    return std::pair(node.verdict, -lowest_share(by_node[node.name]).value_or(1));
  });
  findings.summary = summary_of(findings);
}

}  // namespace plugbench::health
