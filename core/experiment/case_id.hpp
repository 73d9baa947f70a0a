// Names a case by what sets it apart. Values have one spelling, so ids match across files.
#pragma once

#include <span>

#include "core/experiment/outline.hpp"
#include "core/experiment/resolve.hpp"

namespace plugbench {

// Sets `id` and `swept`. `point` holds the index of the value on each of the entry's axes.
void name_case(Case& named, const CaseEntry& entry, std::span<const size_t> point,
               const Resolved& resolved, const Resolver& resolver);

// Names one of the cases that `device: all` stands for as if `device` were swept.
void name_device(Case& named);

}  // namespace plugbench
