// Reads config.json as the `transformers` library does. A key that would change the arithmetic is
// honoured, or refused by name.
#pragma once

#include "plugins/workloads/transformers/architecture.hpp"
#include "plugins/workloads/transformers/settings.hpp"

namespace transformers {

// The head that `architectures` names, if the config has that key.
std::optional<Head> named_head(const Settings& config);

Architecture read_config(const Settings& config, Head head);

}  // namespace transformers
