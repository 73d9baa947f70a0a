#include "core/worker/findings.hpp"

#include <utility>

namespace plugbench {
namespace {

std::string text(const char* given) {
  return given != nullptr ? given : "";
}

}  // namespace

Findings::Findings(std::optional<std::filesystem::path> artifact_folder)
    : artifact_folder_(std::move(artifact_folder)),
      sink_{PB_REPORT_SIZE,
            this,
            [](void* self, const char* name, double value) noexcept {
              static_cast<Findings*>(self)->metrics_[text(name)] = value;
            },
            [](void* self, const char* name, const char* value) noexcept {
              static_cast<Findings*>(self)->properties_[text(name)] = text(value);
            },
            [](void* self, const char* note) noexcept {
              static_cast<Findings*>(self)->notes_.push_back(text(note));
            },
            [](void* self, const char* name, const char* file_name) noexcept {
              return static_cast<Findings*>(self)->add_artifact(text(name), text(file_name));
            }} {}

const char* Findings::add_artifact(const std::string& name, const std::string& file_name) {
  if (!artifact_folder_) {
    return nullptr;
  }
  if (file_name.empty() || file_name == "." || file_name == ".." ||
      file_name.find('/') != std::string::npos) {
    notes_.push_back("the artifact '" + name + "' was not kept, because '" + file_name +
                     "' is not a plain file name");
    return nullptr;
  }
  // A failure shows when the component writes its file.
  std::error_code ignored;
  std::filesystem::create_directories(*artifact_folder_, ignored);
  artifacts_[name] = file_name;
  return paths_.emplace_back(*artifact_folder_ / file_name).c_str();
}

void Findings::add_to(Repeat& repeat, const std::string& prefix) const {
  for (const auto& [name, value] : metrics_) {
    repeat.metrics.emplace(prefix + name, value);
  }
  for (const auto& [name, value] : properties_) {
    repeat.properties.emplace(prefix + name, value);
  }
  for (const auto& [name, file_name] : artifacts_) {
    repeat.artifacts.emplace(prefix + name, file_name);
  }
  repeat.notes.insert(repeat.notes.end(), notes_.begin(), notes_.end());
}

}  // namespace plugbench
