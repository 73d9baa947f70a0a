// The rules of `recognize`. Each is a Rule of rebuilder.hpp.
#pragma once

#include "plugins/backends/passes/rebuilder.hpp"

namespace engine {

// function_rules.cpp
Value skip_idle_dropout(Rebuilder& g, Value root);
Value compute_before_broadcast(Rebuilder& g, Value root);
Value simplify_function(Rebuilder& g, Value root);
Value recognize_activation(Rebuilder& g, Value root);

// norm_rules.cpp
Value recognize_norm(Rebuilder& g, Value root);
Value fold_into_norm(Rebuilder& g, Value root);

// attention_rules.cpp and rotary_rule.cpp
Value recognize_attention(Rebuilder& g, Value root);
Value simplify_attention(Rebuilder& g, Value root);
Value recognize_rotary(Rebuilder& g, Value root);

// product_rules.cpp
Value fold_into_product(Rebuilder& g, Value root);
Value fold_batch_norm(Rebuilder& g, Value root);
Value compute_before_views(Rebuilder& g, Value root);

}  // namespace engine
