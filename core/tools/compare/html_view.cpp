// A comparison as a page: each interval against its threshold, and the layers to blame.
#include "core/tools/compare/html_view.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/text/units.hpp"

namespace plugbench {

using namespace wording;

namespace {

constexpr const char* page_title = "Comparison";

struct IntervalRow {
  std::string name;
  std::string part;  // a stage or a metric of quality
  const CaseComparison* judged;
  Metric metric;
};

// All rows share one scale. One wild interval must not shrink the rest, so it may run off the ends.
class IntervalScale {
 public:
  explicit IntervalScale(const std::vector<IntervalRow>& rows) {
    for (const IntervalRow& row : rows) {
      const double change = row.judged->change.value_or(0);
      const double threshold = row.judged->threshold;
      const double reach = 2 * (std::abs(change) + threshold);
      const auto ends = row.judged->interval.value_or(std::array{change, change});
      low_ = std::min({low_, -threshold, std::max(ends[0], -reach)});
      high_ = std::max({high_, threshold, std::min(ends[1], reach)});
    }
  }

  [[nodiscard]] double share(double change) const {
    constexpr double margin = 0.04;
    return std::clamp(std::lerp(margin, 1 - margin, (change - low_) / (high_ - low_)), 0.0, 1.0);
  }

 private:
  double low_ = -0.001;
  double high_ = 0.001;
};

Html interval_html(const CaseComparison& one, const IntervalScale& scale) {
  if (!one.change) {
    return {};
  }
  const auto ends = one.interval.value_or(std::array{*one.change, *one.change});
  return html(
      R"(<div class="interval {}" title="threshold {}"><s style="left:{}"></s><b style="left:{}"></b>)"
      R"(<i style="left:{};width:{}"></i><u style="left:{}"></u></div>)",
      {colour_of(one.verdict), change_text(one.threshold), share_text(scale.share(one.threshold)),
       share_text(scale.share(0)), share_text(scale.share(ends[0])),
       share_text(scale.share(ends[1]) - scale.share(ends[0])),
       share_text(scale.share(*one.change))});
}

Html intervals_html(const std::vector<IntervalRow>& rows, const std::string& cost,
                    const Comparison& comparison) {
  const IntervalScale scale(rows);
  Html body;
  for (const auto& [name, part, one, metric] : rows) {
    body.add(
        R"(<tr><th>{}<small>{}</small></th><td>{}</td><td>{}</td><td data-name="base">{}</td>)"
        R"(<td data-name="new">{}</td><td data-name="{}">{}</td><td data-name="interval">{}</td></tr>)"
        "\n",
        {name, part, interval_html(*one, scale), badge_html(one->verdict),
         value_text(one->baseline, metric), value_text(one->candidate, metric), cost,
         one->change ? change_text(one->change.value_or(0)) : "", interval_text(one->interval)});
  }
  return rows.empty()
             ? Html()
             : html(
                   R"(<div class="rates intervals"><table><thead><tr><th>case</th><td></td><td></td>)"
                   R"(<th>base</th><th>new</th><th>{}</th><th>{} interval</th></tr></thead>)"
                   R"(<tbody>{}</tbody></table></div>)",
                   {cost, short_percent_text(comparison.confidence), body});
}

void add_intervals(PageFrame& page, const Comparison& comparison) {
  std::vector<IntervalRow> costs;
  std::vector<IntervalRow> qualities;
  for (const CaseComparison& one : comparison.cases) {
    const std::string verified = verified_sides(one, comparison);
    costs.push_back(
        {one.id, verified.empty() ? "" : "verified: " + verified, &one, comparison.metric});
    for (const CaseComparison& stage : one.stages) {
      costs.push_back({one.id, stage.id + " tokens/s", &stage, {}});
    }
    for (const CaseComparison& row : one.quality) {
      qualities.push_back({one.id, row.id, &row, {}});
    }
  }
  page.add_section("changes", "Changes",
                   "The bar is the interval, and the dot the estimate. The grey line is no change, "
                   "and the red zone starts at the threshold.",
                   intervals_html(costs, cost_name(comparison.metric), comparison));
  page.add_section("quality", "Quality", "Further right is worse.",
                   intervals_html(qualities, "worse by", comparison));
}

Html blame_html(const CaseComparison& one) {
  constexpr size_t most_bars = 12;
  if (!one.slowdown || one.slowdown->layers.empty()) {
    return {};
  }
  const std::span all = one.slowdown->layers;
  const std::span layers = all.first(std::min(all.size(), most_bars));
  const double longest =
      std::ranges::max(layers, {}, &LayerChange::candidate_seconds).candidate_seconds;
  Html bars;
  for (const LayerChange& layer : layers) {
    bars.add(R"(<span>{}</span><div><i class="faint" style="width:{}"></i>)"
             R"(<i class="bad" style="width:{}"></i></div><span>+{}</span>)",
             {kernel_name(layer), share_text(layer.baseline_seconds / longest),
              share_text(layer.added_seconds() / longest), duration_text(layer.added_seconds())});
  }
  return card_html(one.id, {.caption = slowdown_lines(*one.slowdown).front(),
                            .body = html(R"(<div class="layers">{}</div>)", {bars})});
}

Html differences_html(const Comparison& comparison) {
  Html items;
  for (const Row& row : difference_table(comparison).rows) {
    items.add(
        "<div><dt>{}</dt><dd>{}</dd></div>\n",
        {row[0],
         row.size() < 4 ? "" : row[1] + " → " + row[2] + (row[3].empty() ? "" : ", in " + row[3])});
  }
  return items.empty() ? items : html("<dl>{}</dl>", {items});
}

}  // namespace

const char* colour_of(Verdict verdict) {
  return verdict < Verdict::inconclusive    ? "bad"
         : verdict == Verdict::inconclusive ? "unfinished"
         : verdict <= Verdict::pass         ? "good"
                                            : "ink";
}

Html badge_html(Verdict verdict) {
  return html(R"(<span class="badge {}">{}</span>)", {colour_of(verdict), name_of(verdict)});
}

Html answer_html(Verdict worst, const std::string& headline, const Lines& sentences) {
  Html paragraphs;
  for (const std::string& sentence : sentences) {
    paragraphs.add("<p>{}</p>", {sentence});
  }
  return html(R"(<div class="answer {}"><strong>{}</strong>{}</div>)",
              {colour_of(worst), headline, paragraphs});
}

Html sections_html(const std::vector<std::pair<std::string, Lines>>& sections) {
  std::vector<Html> items;
  for (const auto& [heading, lines] : sections) {
    Html paragraphs;
    for (const std::string& line : lines) {
      paragraphs.add("<p>{}</p>", {lines_html(line)});
    }
    items.push_back(html("<div><b>{}</b>{}</div>\n", {heading, paragraphs}));
  }
  return folded(items, "remarks");
}

std::string comparison_html(const Comparison& comparison) {
  PageFrame page;
  add_intervals(page, comparison);
  std::vector<Html> blamed;
  for (const CaseComparison& one : comparison.cases) {
    if (Html card = blame_html(one); !card.empty()) {
      blamed.push_back(std::move(card));
    }
  }
  page.add_section("layers", "Layers to blame",
                   "Grey is a layer's time before, and red what it adds.",
                   folded(blamed, "cards wide"));
  page.add_section("findings", "Findings", "", sections_html(finding_sections(comparison)));
  page.add_section("differences", "What differs", "", differences_html(comparison));
  const Verdict worst = std::ranges::min(comparison.cases, {}, &CaseComparison::verdict).verdict;
  return page
      .whole(page_title, {method_sentence(comparison)},
             answer_html(worst, headline(comparison), closing_sentences(comparison)))
      .markup();
}

bool is_comparison_html(std::string_view content) {
  return is_page_titled(content, page_title);
}

}  // namespace plugbench
