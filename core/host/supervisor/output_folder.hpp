// The folder that a run writes to.
#pragma once

#include <optional>

#include "core/base/system/files/locked_folder.hpp"

namespace plugbench {

enum class EarlierResults { refused, resumed };

class OutputFolder : public LockedFolder {
 public:
  // With none given, a new folder under runs/. Throws Refusal if it holds results that are not to
  // be resumed, is in use or cannot be made.
  OutputFolder(const std::optional<std::filesystem::path>& given, const std::string& name,
               EarlierResults earlier = EarlierResults::refused);

  [[nodiscard]] std::filesystem::path results_file() const { return path() / "results.json"; }
  [[nodiscard]] std::filesystem::path journal_folder() const { return path() / "resume"; }
};

}  // namespace plugbench
