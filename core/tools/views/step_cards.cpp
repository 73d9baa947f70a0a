// The cards that follow a case through its steps: their times, the loss and the evaluations.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "core/base/text/number.hpp"
#include "core/base/text/units.hpp"
#include "core/host/results/summary.hpp"
#include "core/tools/views/cards.hpp"

namespace plugbench {
namespace {

void add_loss(Cards& cards, const Repeat& repeat, size_t points) {
  const std::vector<double>& losses = repeat.losses;
  if (losses.size() < 2) {
    return;
  }
  const size_t stride = stride_for(losses.size(), points);
  Series curve{Mark::line, colour_class(0)};
  for (size_t first = 0; first < losses.size(); first += stride) {
    const auto part = std::span(losses).subspan(first, std::min(stride, losses.size() - first));
    const auto count = static_cast<double>(part.size());
    curve.points.push_back({static_cast<double>(first) + (count + 1) / 2,
                            std::accumulate(part.begin(), part.end(), 0.0) / count});
  }
  const auto [least, most] = std::ranges::minmax(curve.points, {}, &ChartPoint::y);
  add_chart(cards, "loss",
            "from " + number_text(losses.front()) + " to " + number_text(losses.back()) +
                (stride > 1 ? ", in means of " + std::to_string(stride) + " steps" : ""),
            {{.label = "step", .whole = true},
             {.label = "loss", .logarithmic = least.y > 0 && most.y > 30 * least.y},
             {curve}});
}

void add_metric(Cards& cards, const CaseResult& result, const std::string& name, size_t points) {
  Series curves{Mark::line, colour_class(2)};
  std::optional<double> last;
  // Repeats differ only on the way to a target, where each has its own seed.
  const bool has_target = !text_at(result.settings, "measure.until.metric").empty();
  for (const Repeat& repeat :
       std::span(result.repeats)
           .last(has_target ? std::min<size_t>(result.repeats.size(), chart_colours) : 1)) {
    const size_t count = repeat.evaluations.size();
    for (size_t i = 0; i < count; ++i) {
      const Evaluation& evaluation = repeat.evaluations[i];
      if (i % stride_for(count, points) == 0 || i + 1 == count) {
        last = number_at(evaluation.metrics, name);
        curves.points.push_back({static_cast<double>(evaluation.step), last.value_or(line_break)});
      }
    }
    curves.points.push_back({line_break, line_break});
  }
  Chart chart{{.label = "step", .from_zero = true, .whole = true}, {.label = name}, {curves}};
  for (const char* key : {"measure.until.at_least", "measure.until.at_most"}) {
    const std::optional<double> target = parse_real(text_at(result.settings, key));
    if (target && text_at(result.settings, "measure.until.metric") == name) {
      double end = 0;
      for (const ChartPoint& point : curves.points) {
        end = std::fmax(end, point.x);
      }
      chart.series.push_back({Mark::dashes, "ink", {{0, *target}, {end, *target}}, "target"});
    }
  }
  add_chart(cards, name, last ? name + " ends at " + number_text(*last) : "", chart);
}

}  // namespace

Cards step_cards(const CaseResult& result, size_t points) {
  const std::vector<double> listed = listed_step_seconds(result.repeats);
  const StepSeconds summary = result.step_seconds.value_or(StepSeconds());
  if (listed.size() < 2 || summary.p50 <= 0 || !result.samples_per_second) {
    return {};
  }
  const double slowest_seconds = std::ranges::max(listed);
  const double per_second = slowest_seconds >= 1 ? 1 : slowest_seconds >= 1e-3 ? 1e3 : 1e6;
  const std::string unit = slowest_seconds >= 1 ? "s" : slowest_seconds >= 1e-3 ? "ms" : "µs";
  // Each stretch keeps its fastest and its slowest step, so that thinning hides no stall.
  const size_t stride = stride_for(listed.size(), points / 2);
  std::array<Series, 2> shades{{{Mark::line, colour_class(0)}, {Mark::line, "pale"}}};
  double before = 0;
  size_t turn = 0;
  for (const Repeat& repeat : result.repeats) {
    Series& curve = shades.at(turn++ % 2);
    const std::span<const double> times = repeat.step_seconds;
    for (size_t first = 0; first < times.size(); first += stride) {
      const auto part = times.subspan(first, std::min(stride, times.size() - first));
      const auto [fastest, slowest] = std::ranges::minmax_element(part);
      for (const auto step : std::set{fastest, slowest}) {
        curve.points.push_back(
            {before + static_cast<double>(&*step - times.data() + 1), *step * per_second});
      }
    }
    curve.points.push_back({line_break, line_break});
    before += static_cast<double>(times.size());
  }
  std::string caption = "median " + time_text(summary.p50);
  caption += summary.p95 > 0 ? ", p95 " + time_text(summary.p95) : "";
  caption += summary.p99 > 0 ? ", p99 " + time_text(summary.p99) : "";
  const double level = summary.p50 * per_second;
  Cards cards;
  add_chart(cards, "step times", caption,
            {{.label = result.repeats.size() > 1 ? "step, one repeat after another" : "step",
              .whole = true},
             {.label = unit, .from_zero = true},
             {{Mark::dashes, "ink", {{1, level}, {before, level}}}, shades[0], shades[1]}});
  return cards;
}

Cards learning_cards(const CaseResult& result, size_t points) {
  Cards cards;
  if (result.repeats.empty()) {
    return cards;
  }
  const Repeat& repeat = reported_repeat(result.repeats);
  add_loss(cards, repeat, points);
  if (repeat.evaluations.size() > 1) {
    for (const auto& [name, value] : repeat.evaluations.back().metrics) {
      // The curve of losses ends with the steps that a repeat lists.
      if (name != "mean_loss" || std::ssize(repeat.losses) < repeat.steps) {
        add_metric(cards, result, name, points);
      }
    }
  }
  return cards;
}

}  // namespace plugbench
