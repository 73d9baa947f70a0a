// The cards of a case's kernels: their times by layer, and the roofline.
#include <algorithm>
#include <iterator>
#include <numeric>
#include <set>

#include "core/base/text/units.hpp"
#include "core/tools/views/block_sums.hpp"
#include "core/tools/views/cards.hpp"

namespace plugbench {
namespace {

// As an index of pass_names and as a colour. Any other pass counts as forward.
constexpr std::array pass_names{"forward", "backward", "update", "prefill", "decode"};
size_t pass_of(const LayerResult& layer) {
  const auto* found = std::ranges::find_if(
      pass_names, [&](const char* name) { return layer.pass.starts_with(name); });
  return found == pass_names.end() ? 0 : static_cast<size_t>(found - pass_names.begin());
}

Series pass_series(size_t pass) {
  return {Mark::dots, colour_class(pass), {}, pass_names.at(pass)};
}

struct LayerTime {
  std::string name;
  std::array<double, pass_names.size()> seconds{};
  std::array<std::string, pass_names.size()> kernels;
  bool several = false;  // their sum gets no bar, as it would dwarf the slowest layer

  [[nodiscard]] double total() const { return std::reduce(seconds.begin(), seconds.end()); }
};

// The slowest first, and all past the first `most` as one.
std::vector<LayerTime> layer_times(const CaseResult& result, size_t most) {
  std::map<std::string, LayerTime> by_name;
  for (const LayerResult& layer : sum_over_blocks(result.layers)) {
    if (layer.seconds) {
      LayerTime& time = by_name.try_emplace(layer.name, LayerTime{layer.name}).first->second;
      time.seconds.at(pass_of(layer)) += *layer.seconds;
      time.kernels.at(pass_of(layer)) += ", " + layer.implementation;
    }
  }
  std::vector<LayerTime> times;
  times.reserve(by_name.size());
  for (auto& [name, time] : by_name) {
    times.push_back(std::move(time));
  }
  std::ranges::sort(times, std::ranges::greater(), &LayerTime::total);
  if (times.size() > most + 1) {
    LayerTime rest{.name = counted(static_cast<int64_t>(times.size() - most), "other"),
                   .several = true};
    for (; times.size() > most; times.pop_back()) {
      std::ranges::transform(rest.seconds, times.back().seconds, rest.seconds.begin(), std::plus());
    }
    times.push_back(rest);
  }
  return times;
}

}  // namespace

Cards layer_cards(const CaseResult& result, size_t /*points*/) {
  constexpr size_t most_bars = 8;
  const std::vector<LayerTime> times = layer_times(result, most_bars);
  double total = 0;
  for (const LayerTime& time : times) {
    total += time.total();
  }
  if (total <= 0 || !result.samples_per_second) {
    return {};
  }
  Html rows;
  std::set<size_t> passes;
  for (const LayerTime& time : times) {
    Html bar;
    for (size_t pass = 0; pass < pass_names.size(); ++pass) {
      if (const double seconds = time.seconds.at(pass); seconds > 0 && !time.several) {
        passes.insert(pass);
        bar.add(R"(<i class="{}" style="width:{}" title="{} {}{}"></i>)",
                {colour_class(pass), share_text(seconds / times[0].total()), pass_names.at(pass),
                 time_text(seconds), time.kernels.at(pass)});
      }
    }
    rows.add("<span>{}</span><div>{}</div><span>{}</span>",
             {time.name, bar, percent_text(time.total() / total)});
  }
  std::vector<Series> legend;
  std::ranges::transform(passes, std::back_inserter(legend), pass_series);
  const double step = result.step_seconds.value_or(StepSeconds()).mean;
  return {{"layers",
           time_text(total) + " in all" +
               (step > 0 ? ", against " + time_text(step) + " for a timed step" : ""),
           html(R"(<div class="layers">{}</div>{})", {rows, legend_html(legend)})}};
}

Cards roofline_cards(const CaseResult& result, size_t points) {
  const std::vector<LayerResult> layers = sum_over_blocks(result.layers);
  std::vector<std::pair<double, const LayerResult*>> kernels;  // each with its seconds
  for (const LayerResult& layer : layers) {
    if (const double seconds = layer.seconds.value_or(0);
        seconds > 0 && layer.flops > 0 && layer.bytes > 0) {
      kernels.emplace_back(seconds, &layer);
    }
  }
  if (!result.roof || kernels.empty() || !result.samples_per_second) {
    return {};
  }
  const Roof roof = *result.roof;
  std::ranges::sort(kernels, std::ranges::greater());
  const size_t all = kernels.size();
  kernels.resize(std::min(all, points / 3));

  const double ridge = roof.flops_per_second / roof.bytes_per_second;
  double left = ridge / 4;
  double right = ridge * 4;
  std::map<size_t, Series> passes;
  Series nominal{Mark::rings, "ink"};
  Series links{Mark::whisker, "faint"};
  for (const auto& [seconds, layer] : kernels) {
    const auto point = [&, seconds = seconds, layer = layer](double flops, const char* kind) {
      left = std::min(left, flops / layer->bytes);
      right = std::max(right, flops / layer->bytes);
      return ChartPoint{flops / layer->bytes, flops / seconds,
                        layer->name + " " + layer->pass + ", " + layer->implementation + ": " +
                            prefixed_text(flops / seconds, "FLOP/s") + kind};
    };
    const double executed = layer->executed_flops.value_or(0);
    const bool fast = executed > 0 && executed != layer->flops;
    const ChartPoint dot = fast ? point(executed, " executed") : point(layer->flops, "");
    passes.try_emplace(pass_of(*layer), pass_series(pass_of(*layer)))
        .first->second.points.push_back(dot);
    if (fast) {
      nominal.label = "nominal FLOPs";
      nominal.points.push_back(point(layer->flops, " nominal"));
      links.points.insert(links.points.end(),
                          {dot, nominal.points.back(), {line_break, line_break}});
    }
  }
  Chart chart{{.label = "FLOPs per byte", .logarithmic = true},
              {.label = "FLOP/s", .logarithmic = true},
              {links,
               {Mark::line,
                "ink",
                {{left, left * roof.bytes_per_second},
                 {ridge, roof.flops_per_second},
                 {right, roof.flops_per_second}}}}};
  for (const auto& [pass, one] : passes) {
    chart.series.push_back(one);
  }
  chart.series.push_back(nominal);
  Cards cards;
  add_chart(
      cards, "roofline",
      "roof " + prefixed_text(roof.flops_per_second, "FLOP/s") + " and " +
          prefixed_text(roof.bytes_per_second, "B/s") +
          (all > kernels.size() ? "; the " + std::to_string(kernels.size()) + " slowest kernels"
                                : ""),
      chart);
  return cards;
}

}  // namespace plugbench
