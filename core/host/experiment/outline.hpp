// What an experiment file and the command line ask for, before any component is looked up.
#pragma once

#include "core/host/experiment/experiment.hpp"

namespace plugbench {

struct Axis {
  std::string key;
  Place place;
  std::vector<Layer> values;  // never empty
};

// Shared, since every entry of `cases` inherits the file's axes.
using Sweep = std::vector<std::shared_ptr<const Axis>>;

// An entry of `cases`. A file with none has one that sets nothing.
struct CaseEntry {
  Place place;
  std::optional<std::string> label;
  Layer settings;
  Sweep sweep;  // the file's axes and its own, less those that the command line fixes
};

struct Outline {
  std::optional<std::string> name;
  Layer file;
  std::vector<CaseEntry> entries;
  Layer quick;
  Layer set;
  Layer side_b;
};

// Refuses an outline that would come to too many cases.
Outline read_outline(const std::filesystem::path& file, const Overrides& overrides);

// Calls `visit(entry, point, swept)` for each point of each entry's sweep, the last axis fastest.
// `point` has the value on each axis. `swept` has them all in one layer, so that the order of the
// axes changes the order of the cases and nothing else.
using PointVisitor = std::function<void(const CaseEntry&, const Layers&, const Layer&)>;
void for_each_point(const Outline& outline, const PointVisitor& visit);

}  // namespace plugbench
