// Collects what a component reports; see PbReport.
#pragma once

#include <plugbench/abi/report.h>

#include <deque>

#include "core/host/results/results.hpp"

namespace plugbench {

class ReportCollector {
 public:
  // With no folder, components are told that no files are kept.
  explicit ReportCollector(std::optional<std::filesystem::path> artifact_folder = std::nullopt)
      : folder_(std::move(artifact_folder)) {}
  ReportCollector(const ReportCollector&) = delete;
  ReportCollector& operator=(const ReportCollector&) = delete;

  [[nodiscard]] const PbReport* sink() const { return &sink_; }

  // Puts `prefix` before each name. Never replaces what the repeat has under the same name.
  void add_to(Repeat& repeat, const std::string& prefix = {}) const {
    const auto add = [&prefix](const auto& from, auto& to) {
      for (const auto& [name, value] : from) {
        to.emplace(prefix + name, value);
      }
    };
    add(metrics, repeat.metrics);
    add(directions, repeat.metric_directions);
    add(properties, repeat.properties);
    add(artifacts_, repeat.artifacts);
    repeat.notes.insert(repeat.notes.end(), notes.begin(), notes.end());
  }

  Metrics metrics;
  Directions directions;
  Properties properties;
  std::vector<std::string> notes;

 private:
  static ReportCollector& of(void* self) { return *static_cast<ReportCollector*>(self); }
  static std::string text(const char* given) { return given != nullptr ? given : ""; }

  const char* add_artifact(const std::string& name, const std::string& file) {
    if (!folder_) {
      return nullptr;
    }
    if (file.empty() || file == "." || file == ".." || file.find('/') != std::string::npos) {
      notes.push_back("the artifact '" + name + "' was not kept, because '" + file +
                      "' is not a plain file name");
      return nullptr;
    }
    std::error_code ignored;  // a failure shows when the component writes its file
    std::filesystem::create_directories(*folder_, ignored);
    artifacts_[name] = file;
    return paths_.emplace_back(*folder_ / file).c_str();
  }

  std::optional<std::filesystem::path> folder_;
  Properties artifacts_;
  std::deque<std::string> paths_;  // each stays where it is
  PbReport sink_{
      PB_REPORT_SIZE,
      this,
      [](void* self, const char* name, double value) noexcept {
        of(self).metrics[text(name)] = value;
      },
      [](void* self, const char* name, const char* value) noexcept {
        of(self).properties[text(name)] = text(value);
      },
      [](void* self, const char* note) noexcept { of(self).notes.push_back(text(note)); },
      [](void* self, const char* name, const char* file) noexcept {
        return of(self).add_artifact(text(name), text(file));
      },
      [](void* self, const char* name, int32_t direction) noexcept {
        if (direction == PB_HIGHER_IS_BETTER || direction == PB_LOWER_IS_BETTER) {
          of(self).directions[text(name)] =
              direction == PB_HIGHER_IS_BETTER ? Direction::higher : Direction::lower;
        } else {
          of(self).notes.push_back("the metric '" + text(name) + "' has an unknown direction");
        }
      }};
};

}  // namespace plugbench
