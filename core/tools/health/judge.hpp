// Holds each check against what was expected of it. docs/method/health.md gives the limits.
#pragma once

#include "core/tools/health/findings.hpp"

namespace plugbench::health {

// Adds the checks that follow from the devices' attributes and from the links, gives every check,
// every node and the whole their verdicts, and puts the worst nodes first.
void judge(Findings& findings, std::span<const Findings> accepted);

// The lowest of a node's rates over what was expected of it, if any was.
std::optional<double> lowest_share(std::span<const Check* const> checks);

// By the node's name, which is empty for those of the whole fleet. The worst come first.
std::map<std::string, std::vector<const Check*>> checks_by_node(const Findings& findings);

}  // namespace plugbench::health
