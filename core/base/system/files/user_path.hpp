// Paths as users write them, with `~` and `${NAME}`, and the user's own folders.
#pragma once

#include <filesystem>
#include <string>

#include "core/base/text/refusal.hpp"

namespace plugbench {

// Without `.` and `..`. Links stay, unless the path has a `..`.
std::filesystem::path tidied(const std::filesystem::path& path);

// Replaces each `${NAME}`. A variable that is unset or empty is refused.
std::string expand_variables(const std::string& text, const Place& place);

// Expands a leading `~` too, and starts a relative path from the folder of the place's source.
std::filesystem::path resolve_path(const std::string& text, const Place& place);

// The same path with each `${NAME}` left in, so that it resolves alike from any folder.
std::string with_variables_kept(const std::string& text, const Place& place);

// `child` in the folder that an XDG variable names, or else in `under_home`. Empty when there is
// neither. A relative value would lead into the current folder, so it is ignored, as XDG asks.
std::filesystem::path xdg_path(const char* name, const char* under_home, const char* child);

}  // namespace plugbench
