// A trend for a terminal, a pull request, a script and a browser.
#pragma once

#include "core/tools/trend/trend.hpp"

namespace plugbench::trend {

std::string trend_text(const Trend& trend);
std::string trend_markdown(const Trend& trend);
std::string trend_json(const Trend& trend);
std::string trend_html(const Trend& trend);

// Whether a file holds that view.
bool is_trend_json(std::string_view content);
bool is_trend_html(std::string_view content);

}  // namespace plugbench::trend
