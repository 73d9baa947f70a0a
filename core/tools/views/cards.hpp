// The cards of the HTML report, each of which holds a chart or pictures.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "core/base/text/html.hpp"
#include "core/tools/views/chart.hpp"
#include "core/tools/views/overview.hpp"

namespace plugbench {

struct Card {
  std::string title;
  std::string caption;
  Html body;
};

using Cards = std::vector<Card>;

// A coordinate that breaks a chart's line.
inline constexpr double line_break = std::numeric_limits<double>::quiet_NaN();

// Adds nothing for a chart that has no point to show.
inline void add_chart(Cards& cards, std::string title, std::string caption, const Chart& chart) {
  if (Html body = chart_html(chart); !body.empty()) {
    cards.push_back({std::move(title), std::move(caption), std::move(body)});
  }
}

// How many values must share a point.
inline size_t stride_for(size_t values, size_t points) {
  return std::max<size_t>(1, (values + points - 1) / points);
}

// Each is empty where the case has nothing of that kind. A curve is thinned to about `points`.
Cards step_cards(const CaseResult& result, size_t points);
Cards timeline_cards(const CaseResult& result, size_t points);
Cards learning_cards(const CaseResult& result, size_t points);
Cards layer_cards(const CaseResult& result, size_t points);
Cards roofline_cards(const CaseResult& result, size_t points);

// The rate, and each sensor that was read, with a line for each of the timelines.
Cards cards_of_timelines(const std::vector<const Timeline*>& timelines, size_t points);

// The rate along the key with most numeric values in the cases' ids, and a line for the rest of
// each id.
Cards sweep_cards(const CaseGroup& group);

// The pictures among the cases' artifacts. Reads only PNG files that are inside their run's folder,
// links resolved, and only a few megabytes of them. A caption names each that is left out, and why.
Cards picture_cards(const Overview& overview);

}  // namespace plugbench
