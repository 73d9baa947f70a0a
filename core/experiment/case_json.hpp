// A case as the `config` of results.json: every key under its name in the experiment file.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "core/experiment/case.hpp"

namespace plugbench {

nlohmann::ordered_json config_to_json(const Case& resolved);
// The inverse, apart from `id` and `swept`, for text that config_to_json wrote.
Case config_from_json(const nlohmann::ordered_json& config);

}  // namespace plugbench
