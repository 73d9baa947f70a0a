#include "core/tools/health/wording.hpp"

#include <algorithm>
#include <cmath>
#include <format>

#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"
#include "core/tools/views/columns.hpp"

namespace plugbench::health {

std::string value_text(std::optional<double> value, const std::string& unit) {
  if (!value) {
    return "";
  }
  if (unit == "share") {
    return percent_text(*value);
  }
  if (unit == "bytes") {
    return size_text(*value);
  }
  if (unit == "FLOP/s" || unit == "bytes/s") {
    const int thousands = *value >= 1e12 ? 4 : *value >= 1e9 ? 3 : 2;
    return std::format("{} {}{}", rate_text(*value / std::pow(1e3, thousands)),
                       "MGT"[thousands - 2], unit == "bytes/s" ? "B/s" : unit);
  }
  const bool is_count = *value == std::round(*value) && std::abs(*value) < 1e15;
  const std::string number = is_count ? count_text(std::llround(*value)) : rate_text(*value);
  const bool is_one = *value == 1 && unit.ends_with('s') && !unit.ends_with("/s");
  return unit.empty() ? number : number + " " + unit.substr(0, unit.size() - (is_one ? 1 : 0));
}

std::string check_text(const Check& check) {
  return check.variant.empty() ? check.name : check.name + " " + check.variant;
}

std::string part_text(const Check& check, const Findings& findings) {
  const std::string& device = check.device;
  const bool is_fleet = findings.nodes.size() > 1;
  if (device == network) {
    return check.node.empty() ? "the network" : "the link of node " + check.node;
  }
  if (device.starts_with("link to ")) {
    return "the link from node " + check.node + " to " + device.substr(std::size("link to"));
  }
  if (device == whole_node) {
    return is_fleet ? "node " + check.node : "this machine";
  }
  const std::string part =
      device == "cpu"                            ? "the CPU"
      : device.starts_with("cpu:")               ? "socket " + device.substr(std::size("cpu"))
      : device.find(" to ") != std::string::npos ? "the link from GPU " + device
                                                 : "GPU " + device;
  return is_fleet ? part + " of node " + check.node : part;
}

std::string finding_text(const Check& check, const Findings& findings) {
  return part_text(check, findings) + ", " + check_text(check) + ": " +
         check.reason.substr(
             0, std::min(check.reason.find('\n'), check.reason.find("; its last output")));
}

std::string summary_of(const Findings& findings) {
  constexpr size_t most_parts = 4;
  const std::string verdict = name_of(findings.verdict);
  if (findings.verdict == Verdict::healthy) {
    const auto rates = std::ranges::count_if(findings.checks, is_rate);
    const auto unjudged = std::ranges::count_if(
        findings.checks, [](const Check& check) { return is_rate(check) && !check.expected; });
    return std::format(
        "{}: no fault in {}{}", verdict, counted(std::ssize(findings.checks), "check"),
        unjudged == 0
            ? ""
            : std::format(
                  "; {} of {} had nothing to be held against, which --against would give them",
                  unjudged, counted(rates, "rate")));
  }
  std::set<std::string> parts;
  std::vector<std::string> firsts;
  for (const Check& check : findings.checks) {
    if (check.verdict == findings.verdict && parts.insert(part_text(check, findings)).second &&
        firsts.size() < most_parts) {
      firsts.push_back(finding_text(check, findings));
    }
  }
  if (parts.size() > most_parts) {
    firsts.push_back("and " + counted(std::ssize(parts) - int64_t{most_parts}, "more part"));
  }
  return verdict + ": " + joined(firsts, "; ");
}

}  // namespace plugbench::health
