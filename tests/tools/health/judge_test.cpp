// The verdicts on figures that are given.
#include "core/tools/health/judge.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <format>

#include "core/tools/health/duties.hpp"
#include "core/tools/health/other_work.hpp"
#include "core/tools/health/views.hpp"

namespace {

using namespace plugbench::health;
using doctest::Contains;

Check rate(const std::string& node, const std::string& device, double value) {
  return {.name = "matmul",
          .variant = "bf16",
          .node = node,
          .device = device,
          .value = value,
          .unit = "FLOP/s"};
}

// Each has one CPU, whose rate of products is given.
Findings fleet_of(const std::vector<double>& rates) {
  Findings findings;
  for (const double value : rates) {
    const std::string name = std::format("n{}", findings.nodes.size());
    findings.nodes.push_back(
        {.name = name, .cpu = "Chip", .devices = {{"cpu", "Chip", 8, "avx2"}}});
    findings.checks.push_back(rate(name, "cpu", value));
  }
  return findings;
}

Findings gpus_of(const std::vector<double>& rates) {
  Findings findings{.nodes = {{.name = "n0"}}};
  for (const double value : rates) {
    const std::string name = std::format("cuda:{}", findings.checks.size());
    findings.nodes[0].devices.push_back(
        {.device = name, .model = "Card", .attributes = {{"bf16_flops_per_second", 1000e12}}});
    findings.checks.push_back(rate("n0", name, value));
  }
  return findings;
}

doctest::String summary(Findings findings, const std::vector<Findings>& accepted = {}) {
  judge(findings, accepted);
  return findings.summary.c_str();
}

Findings with_links(int32_t nodes,
                    const std::function<std::optional<double>(int32_t, int32_t)>& rate_of) {
  Findings findings = fleet_of(std::vector<double>(nodes, 1e12));
  for (const std::vector<int32_t>& partners : rounds_of_pairs(nodes)) {
    for (int32_t node = 0; node < nodes; ++node) {
      if (partners[node] > node) {
        findings.links.push_back({std::format("n{}", node), std::format("n{}", partners[node]), 0,
                                  rate_of(node, partners[node])});
      }
    }
  }
  return findings;
}

}  // namespace

TEST_CASE("a rate with no basis is healthy, and the summary says that it was not judged") {
  Findings findings = fleet_of({1e9});
  judge(findings, {});
  CHECK(findings.verdict == Verdict::healthy);
  CHECK(!findings.checks[0].expected);
  CHECK(summary(fleet_of({1e9})) == Contains("1 of 1 rate had nothing to be held against"));
}

TEST_CASE("a GPU at half its siblings' rate is named, and so are all that are far below nominal") {
  CHECK(summary(gpus_of({790e12, 740e12, 780e12})) == Contains("healthy"));
  CHECK(summary(gpus_of({790e12, 395e12})) ==
        "suspect: GPU cuda:1, matmul bf16: 395.0 TFLOP/s, where 790.0 TFLOP/s was expected from "
        "the median of 2 siblings");
  CHECK(summary(gpus_of({200e12, 200e12})) ==
        Contains("; GPU cuda:1, matmul bf16: 200.0 TFLOP/s, where 1,000 TFLOP/s"));
}

TEST_CASE("accepted runs come before siblings, but their own findings set no expectation") {
  Findings before = gpus_of({790e12, 780e12});
  CHECK(summary(gpus_of({600e12, 600e12}), {before}) ==
        Contains("790.0 TFLOP/s was expected from 2 accepted figures"));
  before.checks[0].verdict = before.checks[1].verdict = Verdict::inconclusive;
  CHECK(summary(gpus_of({600e12, 600e12}), {before}) == Contains("healthy"));
  CHECK(summary(fleet_of({1e12}), {before}) ==
        "inconclusive: the CPU, model: no accepted run has a device called Chip");
}

TEST_CASE("a virtual machine's memory bandwidth may swing further than a real one's") {
  const auto with_bandwidth = [](double value, bool is_virtual) {
    Findings findings = fleet_of({value});
    findings.checks[0].name = "memory";
    findings.nodes[0].devices[0].is_virtual = is_virtual;
    return findings;
  };
  const Findings accepted = with_bandwidth(75e9, false);
  CHECK(summary(with_bandwidth(48e9, true), {accepted}) == Contains("healthy"));
  CHECK(summary(with_bandwidth(48e9, false), {accepted}) == Contains("suspect"));
  CHECK(summary(with_bandwidth(35e9, true), {accepted}) == Contains("suspect"));
}

TEST_CASE("a low clock is a finding unless the card is at its power limit") {
  const auto with_power = [](double watts) {
    Findings findings = gpus_of({790e12});
    DeviceFacts& gpu = findings.nodes[0].devices[0];
    gpu.attributes = {
        {"full_clock_mhz", 1590}, {"power_limit_watts", 70}, {"full_power_limit_watts", 70}};
    gpu.timeline = {{1, 5, {1590, 50, 70}}, {2, 5, {700, 60, watts}}};
    return summary(findings);
  };
  CHECK(with_power(69) == Contains("healthy"));
  CHECK(with_power(40) == Contains("suspect: GPU cuda:0, clock: 700 MHz, where 1,590 MHz"));
}

TEST_CASE("other work makes a slow figure inconclusive, and much of it any figure") {
  const auto verdict_beside = [](OtherWork others, double value) {
    Findings findings = fleet_of({1e12, 1e12, value});
    others.mark(findings.checks[2], false);
    judge(findings, {});
    return findings.verdict;
  };
  CHECK(verdict_beside({2, 0.01}, 0.5e12) == Verdict::suspect);
  CHECK(verdict_beside({2, 0.1}, 1e12) == Verdict::healthy);
  CHECK(verdict_beside({2, 0.1}, 0.5e12) == Verdict::inconclusive);
  CHECK(verdict_beside({2, 0.6}, 1e12) == Verdict::inconclusive);
  CHECK(verdict_beside({128, 0.95}, 0.5e12) == Verdict::inconclusive);
  CHECK(verdict_beside({2, 0, 0.1}, 1e12) == Verdict::inconclusive);
}

TEST_CASE("a slow node comes first in the table, and one with another instruction set is named") {
  Findings findings = fleet_of({1e12, 0.9e12, 0.4e12, 1e12});
  judge(findings, {});
  CHECK(findings.summary.starts_with("suspect: the CPU of node n2, matmul"));
  const std::string text = findings_text(findings);
  CHECK(text.find("\nn2 ") < text.find("\nn1 "));
  CHECK(text.find("\nn1 ") < text.find("\nn0 "));
  findings = fleet_of({1e12, 1e12, 1e12});
  findings.nodes[1].devices[0].instruction_set = "sse41";
  CHECK(summary(findings) ==
        "suspect: the CPU of node n1, instruction_set sse41: it uses sse41, and its siblings used "
        "avx2");
}

TEST_CASE("in log n rounds, any one node's slow link is told from its partners'") {
  for (const int32_t nodes : {3, 4, 5, 9, 16, 33}) {
    CHECK(rounds_of_pairs(nodes).size() == 1 + static_cast<size_t>(std::ceil(std::log2(nodes))));
    for (int32_t slow = 0; slow < nodes; ++slow) {
      const std::string found = summary(with_links(nodes, [=](int32_t a, int32_t b) {
                                  return a == slow || b == slow ? 1e8 : 1e10;
                                })).c_str();
      CHECK(
          found.starts_with(std::format("suspect: the link of node n{}, link: 100.0 MB/s", slow)));
      CHECK(found.find(';') == std::string::npos);
    }
  }
}

TEST_CASE("a slow or silent link between two quick nodes names both") {
  const auto with_one = [](std::optional<double> value) {
    return summary(
        with_links(4, [=](int32_t a, int32_t b) { return a == 1 && b == 2 ? value : 1e10; }));
  };
  CHECK(with_one(1e9) == Contains("suspect: the link from node n1 to n2, link pair: 1.00 GB/s"));
  CHECK(with_one(std::nullopt) == Contains("faulty: the link from node n1 to n2"));
  CHECK(with_one(0.9e10) == Contains("healthy"));
}
