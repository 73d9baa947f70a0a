// Writes a new plugin's project from the bundled templates.
#pragma once

#include <string>

namespace plugbench {

// Makes the folder `name`, whole or not at all. Throws Refusal if anything has that name.
void write_scaffold(const std::string& kind, const std::string& name);

}  // namespace plugbench
