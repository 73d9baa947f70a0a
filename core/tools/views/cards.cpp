#include "core/tools/views/cards.hpp"

#include <openssl/evp.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <numeric>
#include <set>

#include "core/base/system/files/io.hpp"
#include "core/base/text/number.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"
#include "core/host/results/summary.hpp"
#include "core/tools/views/block_sums.hpp"
#include "core/tools/views/chart.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

constexpr double gap = std::numeric_limits<double>::quiet_NaN();

void add_chart(Cards& cards, std::string title, std::string caption, const Chart& chart) {
  if (Html body = chart_html(chart); !body.empty()) {
    cards.push_back({std::move(title), std::move(caption), std::move(body)});
  }
}

size_t stride_for(size_t values, size_t points) {
  return std::max<size_t>(1, (values + points - 1) / points);
}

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
        curves.points.push_back({static_cast<double>(evaluation.step), last.value_or(gap)});
      }
    }
    curves.points.push_back({gap, gap});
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

// The value of `key` in an id, and the id's words without it.
struct SplitId {
  double value = 0;
  std::string rest;
};

std::optional<SplitId> split_id(const RunCase& one, const std::string& key) {
  const std::string& id = one.result->config.id;
  const size_t start = id.rfind(" " + key + "=");
  if (start == std::string::npos) {
    return std::nullopt;
  }
  const size_t end = std::min(id.find(' ', start + 1), id.size());
  const size_t digits = std::min(start + key.size() + 2, end);
  const std::optional<double> value = parse_real(id.substr(digits, end - digits));
  if (!value) {
    return std::nullopt;
  }
  return SplitId{*value, one.name.substr(0, start) + one.name.substr(end)};
}

struct SweptKey {
  std::string name;
  std::set<double> values;
};

SweptKey widest_key(const CaseGroup& group) {
  std::map<std::string, std::set<double>> values;
  for (const RunCase& one : group.cases) {
    for (const auto& [key, text] : one.result->settings) {
      if (const std::optional<SplitId> split = split_id(one, key)) {
        values[key].insert(split->value);
      }
    }
  }
  // Seeds have no order, so they make an axis only where nothing else does.
  const auto worth = [](const std::string& key, size_t count) {
    return std::pair(key != "seed" && count > 1, count);
  };
  SweptKey widest;
  for (const auto& [key, taken] : values) {
    if (worth(key, taken.size()) > worth(widest.name, widest.values.size())) {
      widest = {key, taken};
    }
  }
  return widest;
}

struct SweepLine {
  std::string label;
  std::multimap<double, const RunCase*> cases;
};

// A legend needs only the words that tell its lines apart.
void drop_shared_words(std::vector<SweepLine>& lines) {
  std::vector<std::vector<std::string>> words;
  std::map<std::string, size_t> lines_with;
  for (const SweepLine& line : lines) {
    words.push_back(split(line.label, " "));
    for (const std::string& word : std::set(words.back().begin(), words.back().end())) {
      ++lines_with[word];
    }
  }
  for (size_t i = 0; i < lines.size(); ++i) {
    std::erase_if(words[i], [&](const auto& word) { return lines_with[word] == lines.size(); });
    if (!words[i].empty()) {
      const std::string label = joined(words[i], " ");
      const bool run_alone = label.starts_with('(') && label.ends_with(')');
      lines[i].label = run_alone ? label.substr(1, label.size() - 2) : label;
    }
  }
}

void add_sweep_line(Chart& chart, const SweepLine& sweep, size_t index, bool labelled) {
  Series line{Mark::line, colour_class(index), {}, labelled ? sweep.label : ""};
  Series whiskers{Mark::whisker, line.colour};
  Series dots{Mark::dots, line.colour};
  for (const auto& [x, one] : sweep.cases) {
    const CaseResult& result = *one->result;
    line.points.push_back({x, one->rate() > 0 ? one->rate() : gap});
    dots.points.push_back({x, line.points.back().y,
                           one->name + ": " + rate_text(one->rate()) + " " + margin_text(result)});
    if (const auto ci95 = one->ci95()) {
      // Two noisy repeats give an interval that would flatten every curve.
      whiskers.points.push_back({x, std::max((*ci95)[0], 0.0)});
      whiskers.points.push_back({x, std::min((*ci95)[1], 2 * one->rate())});
      whiskers.points.push_back({gap, gap});
    }
  }
  chart.series.insert(chart.series.end(), {whiskers, line, dots});
}

std::string base64(const std::string& bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  const int length = EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                                     reinterpret_cast<const unsigned char*>(bytes.data()),
                                     static_cast<int>(bytes.size()));
  text.resize(static_cast<size_t>(length));
  return text;
}

struct Picture {
  std::string bytes;
  std::string fault;  // why there are none
};

Picture read_picture(const Results& run, const std::string& artifact, size_t room_bytes) {
  std::error_code fault;
  const fs::path folder = fs::canonical(fs::absolute(run.file).parent_path(), fault);
  const fs::path file = fault ? fs::path() : fs::canonical(folder / artifact, fault);
  if (fault || !fs::is_regular_file(file, fault)) {
    return {.fault = "is missing"};
  }
  if (*file.lexically_relative(folder).begin() == "..") {
    return {.fault = "leads out of the run's folder"};
  }
  if (fs::file_size(file, fault) > room_bytes) {
    return {.fault = "is left out to keep this page small"};
  }
  std::string bytes = read_if_present(file);
  if (!bytes.starts_with("\x89PNG\r\n\x1A\n")) {
    return {.fault = "is not a readable PNG file"};
  }
  return {std::move(bytes)};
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
    curve.points.push_back({gap, gap});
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
      links.points.insert(links.points.end(), {dot, nominal.points.back(), {gap, gap}});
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

Cards sweep_cards(const CaseGroup& group) {
  const SweptKey key = widest_key(group);
  std::vector<SweepLine> lines;
  for (const RunCase& one : group.cases) {
    if (const std::optional<SplitId> split = split_id(one, key.name)) {
      auto line = std::ranges::find(lines, split->rest, &SweepLine::label);
      if (line == lines.end()) {
        line = lines.insert(line, {split->rest});
      }
      line->cases.emplace(split->value, &one);
    }
  }
  std::erase_if(lines, [](const SweepLine& line) {
    return std::ranges::count_if(line.cases, [](const auto& at) { return at.second->rate() > 0; }) <
           2;
  });
  if (lines.empty()) {
    return {};
  }
  drop_shared_words(lines);
  // Values that grow by a factor lie mostly in the lower part of their range.
  const std::vector<double> values(key.values.begin(), key.values.end());
  const double middle = values[(values.size() - 1) / 2];
  const bool by_factor = values[0] > 0 && middle - values[0] < 0.4 * (values.back() - values[0]);
  const size_t charts = stride_for(lines.size(), chart_colours);
  const size_t each = stride_for(lines.size(), charts);
  Cards cards;
  for (size_t first = 0; first < lines.size(); first += each) {
    Chart chart{{.label = key.name, .logarithmic = by_factor, .ticks = values},
                {.label = "samples/s",
                 .from_zero = true,
                 .reach = charts > 1 ? group.ranked()[0]->rate() : 0}};
    for (size_t i = first; i < std::min(first + each, lines.size()); ++i) {
      add_sweep_line(chart, lines[i], i - first, lines.size() > 1);
    }
    add_chart(
        cards, group.name,
        "by " + key.name +
            (charts > 1 ? ", " + std::to_string(first / each + 1) + " of " + std::to_string(charts)
                        : ""),
        chart);
  }
  return cards;
}

Cards picture_cards(const Overview& overview) {
  Cards cards;
  size_t room_bytes = size_t{8} << 20U;
  std::set<std::string> shown;  // the cases of a sweep share their reference
  for (const RunCase& one : overview.cases) {
    Html pictures;
    std::vector<std::string> remarks;
    for (const auto& [name, artifact] : one.result->artifacts) {
      if (!lower_case(artifact).ends_with(".png")) {
        continue;
      }
      const Picture picture = read_picture(overview.runs[one.run], artifact, room_bytes);
      if (!picture.fault.empty()) {
        remarks.push_back(artifact + " " + picture.fault);
      } else if (!shown.insert(picture.bytes).second) {
        remarks.push_back(name + " is as above");
      } else {
        room_bytes -= std::min(room_bytes, picture.bytes.size());
        pictures.add(R"(<div><img alt="{} of {}" src="data:image/png;base64,{}"><p>{}</p></div>)",
                     {name, one.name, base64(picture.bytes), name});
      }
    }
    if (pictures.empty() && remarks.empty()) {
      continue;
    }
    if (const std::optional<double> psnr = number_at(one.result->metrics, "psnr")) {
      remarks.insert(remarks.begin(), "PSNR " + number_text(*psnr) + " dB");
    }
    cards.push_back(
        {one.name, joined(remarks, "; "), html(R"(<div class="pictures">{}</div>)", {pictures})});
  }
  return cards;
}

}  // namespace plugbench
