// Says which files and folders a model takes; abi/files.h has the rules.
//
//   // The experiment's keys as a YAML map, or nothing for a path of another kind.
//   std::optional<std::string> open(const std::string& path);
//   pb::network<describe>("mine", "what it is").offers(pb::files<open>("path"))
//
// These may follow `open`, in this order, with nullptr for one that is left out:
//
//   std::string defaults(const std::string& path);  // a YAML map
//   pb::FileSummary summarize(const std::string& path);
//   std::vector<std::string> companions(const std::string& path);
#pragma once

#include <plugbench/abi/files.h>
#include <plugbench/abi/plugin.h>

#include <optional>
#include <plugbench/error.hpp>
#include <string>
#include <type_traits>
#include <vector>

namespace pb {

struct FileSummary {
  struct Section {
    std::string title;
    std::vector<std::vector<std::string>> rows;
  };

  std::vector<Section> sections;
  std::string objection;  // why the model cannot run the file; empty if it knows of no reason
};

namespace detail {

inline void send_summary(const FileSummary& summary, const PbFileSummary& to) {
  for (const FileSummary::Section& section : summary.sections) {
    to.section(to.self, section.title.c_str());
    for (const std::vector<std::string>& row : section.rows) {
      std::vector<const char*> cells;
      cells.reserve(row.size());
      for (const std::string& cell : row) {
        cells.push_back(cell.c_str());
      }
      to.row(to.self, static_cast<int64_t>(cells.size()), cells.data());
    }
  }
  if (!summary.objection.empty()) {
    to.object(to.self, summary.objection.c_str());
  }
}

// The slot for a function that gives a text, or perhaps gives one.
template <auto Keys>
PbStatus send_keys(const char* path, void* host, PbTakeKeys take, const PbError* error) {
  return guard(error, [&] {
    if (const std::optional<std::string> keys = Keys(path)) {
      take(host, keys->c_str());
    }
  });
}

}  // namespace detail

// `option` is the literal name of the model's path option.
template <std::optional<std::string> (*Open)(const std::string&), auto Defaults = nullptr,
          auto Summarize = nullptr, auto Companions = nullptr>
PbInterface files(const char* option) {
  static const PbFilesInterface table = [option] {
    PbFilesInterface slots{PB_FILES_INTERFACE_SIZE, option, detail::send_keys<Open>, {}, {}, {}};
    if constexpr (!std::is_null_pointer_v<decltype(Defaults)>) {
      slots.defaults = detail::send_keys<Defaults>;
    }
    if constexpr (!std::is_null_pointer_v<decltype(Summarize)>) {
      slots.summarize = [](const char* path, const PbFileSummary* to, const PbError* error) {
        return guard(error, [&] { detail::send_summary(Summarize(path), *to); });
      };
    }
    if constexpr (!std::is_null_pointer_v<decltype(Companions)>) {
      slots.companions = [](const char* path, void* host, PbTakePath take, const PbError* error) {
        return guard(error, [&] {
          for (const std::string& companion : Companions(path)) {
            take(host, companion.c_str());
          }
        });
      };
    }
    return slots;
  }();
  return {PB_FILES_ID, &table};
}

}  // namespace pb
