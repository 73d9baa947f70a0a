// The cards that follow the rate and the sensors through whole repeats.
#include <algorithm>

#include "core/base/text/units.hpp"
#include "core/tools/views/cards.hpp"

namespace plugbench {
namespace {

using PointValue = std::optional<double> (*)(const TimelinePoint&);

// Each point stands in the middle of its stretch.
Series series_of(const Timeline& timeline, PointValue value_of, size_t points, size_t colour) {
  Series curve{Mark::line, colour_class(colour)};
  const size_t stride = stride_for(timeline.size(), points);
  for (size_t first = 0; first < timeline.size(); first += stride) {
    const size_t end = std::min(first + stride, timeline.size());
    const auto start_of = [&](size_t i) { return i > 0 ? timeline[i - 1].seconds : 0; };
    double sum = 0;
    double seconds = 0;
    for (size_t i = first; i < end; ++i) {
      if (const std::optional<double> value = value_of(timeline[i])) {
        sum += *value * (timeline[i].seconds - start_of(i));
        seconds += timeline[i].seconds - start_of(i);
      }
    }
    if (seconds > 0) {
      curve.points.push_back({(start_of(first) + start_of(end)) / 2, sum / seconds});
    }
  }
  return curve;
}

}  // namespace

Cards cards_of_timelines(const std::vector<const Timeline*>& timelines, size_t points) {
  struct Quantity {
    const char* name;
    const char* unit;
    PointValue value_of;
  };
  constexpr std::array<Quantity, 4> quantities{
      {{"rate", "samples/s",
        [](const TimelinePoint& at) { return std::optional(at.samples_per_second); }},
       {"clock", "MHz", [](const TimelinePoint& at) { return at.sensors.clock_mhz; }},
       {"temperature", "°C",
        [](const TimelinePoint& at) { return at.sensors.temperature_celsius; }},
       {"power", "W", [](const TimelinePoint& at) { return at.sensors.power_watts; }}}};
  Cards cards;
  for (const Quantity& quantity : quantities) {
    Chart chart{{.label = "seconds", .from_zero = true},
                {.label = quantity.unit, .from_zero = true}};
    double least = HUGE_VAL;
    double most = 0;
    for (const Timeline* timeline : timelines) {
      Series curve = series_of(*timeline, quantity.value_of, points, chart.series.size());
      if (curve.points.size() > 1) {
        least = std::min(least, std::ranges::min(curve.points, {}, &ChartPoint::y).y);
        most = std::max(most, std::ranges::max(curve.points, {}, &ChartPoint::y).y);
        chart.series.push_back(std::move(curve));
      }
    }
    if (!chart.series.empty()) {
      add_chart(cards, quantity.name,
                std::string(quantity.name) + " between " + rate_text(least) + " and " +
                    rate_text(most) + " " + quantity.unit,
                chart);
    }
  }
  return cards;
}

Cards timeline_cards(const CaseResult& result, size_t points) {
  std::vector<const Timeline*> timelines;
  for (const Repeat& repeat :
       std::span(result.repeats).first(std::min(result.repeats.size(), chart_colours))) {
    timelines.push_back(&repeat.timeline);
  }
  Cards cards = cards_of_timelines(timelines, points / std::max<size_t>(timelines.size(), 1));
  if (const auto slowdown = number_at(result.metrics, slowdown_key); slowdown && !cards.empty()) {
    cards.front().caption += "; slowdown " + percent_text(*slowdown);
  }
  return cards;
}

}  // namespace plugbench
