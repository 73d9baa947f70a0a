// The files that come with the program. A build tree has the same layout as an install.
#pragma once

#include <filesystem>

#include "core/process/child.hpp"

namespace plugbench {

inline std::filesystem::path install_prefix() {
  return this_program().parent_path().parent_path();
}

inline std::filesystem::path bundled_folder(const char* name) {
  return install_prefix() / "share/plugbench" / name;
}

}  // namespace plugbench
