// The components that a job names, loaded from their plugins.
#pragma once

#include <plugbench/draft/backend.h>
#include <plugbench/draft/collective.h>

#include "core/host/plugin/call.hpp"
#include "core/host/plugin/library.hpp"
#include "core/host/protocol/record_file.hpp"

namespace plugbench {

struct Component {
  std::string name;  // as messages give it: "model 'fcn5'"
  std::filesystem::path file;
  const PbComponent* raw = nullptr;  // null when the job does not need it

  template <class Table>
  [[nodiscard]] Table table(const char* id) const {
    const std::optional<Table> found = find_table<Table>(*raw, id);
    if (!found) {
      throw pb::Error(name + ": it does not offer the interface " + id + "; rebuild it");
    }
    return *found;
  }
};

struct Components {
  Component backend;
  Component model;
  Component dataset;
  Component optimizer;
  Component collective;
  // Those whose code runs within one call of the model, which the host cannot tell apart.
  std::string step_culprit;
};

// Says so in the records first, since loading can kill the process.
Component load_component(const std::string& kind, const std::string& type,
                         const std::filesystem::path& file, RecordFile& records);
// The words that start `count` copies of a program, on the machines of a file if there is one.
std::vector<std::string> launcher_of(const Component& collective, int32_t count,
                                     const std::optional<std::filesystem::path>& host_file);
// All but the collective. Call it before any thread starts.
Components load_components(const Job& job, RecordFile& records);

}  // namespace plugbench
