// The cards that plot a group's rate along a swept key.
#include <algorithm>
#include <set>

#include "core/base/text/number.hpp"
#include "core/base/text/strings.hpp"
#include "core/tools/views/cards.hpp"

namespace plugbench {
namespace {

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
    line.points.push_back({x, one->rate() > 0 ? one->rate() : line_break});
    dots.points.push_back({x, line.points.back().y,
                           one->name + ": " + rate_text(one->rate()) + " " + margin_text(result)});
    if (const auto ci95 = one->ci95()) {
      // Two noisy repeats give an interval that would flatten every curve.
      whiskers.points.push_back({x, std::max((*ci95)[0], 0.0)});
      whiskers.points.push_back({x, std::min((*ci95)[1], 2 * one->rate())});
      whiskers.points.push_back({line_break, line_break});
    }
  }
  chart.series.insert(chart.series.end(), {whiskers, line, dots});
}

}  // namespace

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

}  // namespace plugbench
