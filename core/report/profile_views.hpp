// Profiles as text for a terminal, and as profile.json; docs/profile.md defines both.
#pragma once

#include "core/report/profile.hpp"

namespace plugbench {

std::string profile_text(const Profile& profile);
// There is at least one.
std::string profile_json(const std::vector<Profile>& profiles);

}  // namespace plugbench
