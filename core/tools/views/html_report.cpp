// Lays out the HTML report. Whatever grows with the number of cases is folded or capped.
#include <algorithm>
#include <cmath>
#include <set>

#include "core/base/system/files/output_file.hpp"
#include "core/base/text/units.hpp"
#include "core/tools/read_results/read_results.hpp"
#include "core/tools/views/cards.hpp"
#include "core/tools/views/chart.hpp"
#include "core/tools/views/page.hpp"
#include "core/tools/views/views.hpp"

namespace plugbench {
namespace {

constexpr const char* run_report_name = "report.html";
constexpr size_t most_tiles = 6;
constexpr size_t most_open_rows = 24;
constexpr size_t most_featured = 6;  // ids whose charts are open, in every run
constexpr size_t most_charted = 250;
constexpr size_t featured_points = 300;
constexpr size_t folded_points = 60;

struct ChartKind {
  const char* anchor;
  const char* heading;
  const char* help;
  Cards (*cards)(const CaseResult&, size_t);
};

constexpr std::array<ChartKind, 5> chart_kinds{{
    {"steps", "Step times", "Every other repeat is paler, and the dashed line is the median.",
     step_cards},
    {"timeline", "Timeline", "The whole of each repeat, and what the device's sensors read in it.",
     timeline_cards},
    {"learning", "Loss and quality", "Over the timed steps of one repeat.", learning_cards},
    {"layers", "Layers",
     "Each layer’s share of a step, from a profile taken after the timed steps. A kernel that "
     "fuses two passes counts under one of them.",
     layer_cards},
    {"roofline", "Roofline",
     "Each dot is a kernel, against the peak and the memory bandwidth measured on this device. A "
     "ring counts a fast algorithm’s work the direct way, so it can lie above the roof, as can "
     "work that stays in a cache.",
     roofline_cards},
}};

Html status_badge(const std::string& status) {
  return html(R"(<span class="badge {}">{}</span>)",
              {status == "pending" || status == "not verified" ? "unfinished" : "bad", status});
}

Html remarks_html(const std::vector<Remark>& remarks) {
  std::vector<Html> items;
  items.reserve(remarks.size());
  for (const Remark& remark : remarks) {
    items.push_back(html("<div>{}<b>{}</b><p>{}</p></div>\n",
                         {remark.status.empty() ? Html() : status_badge(remark.status),
                          subjects_text(remark.subjects), lines_html(remark.text)}));
  }
  return folded(items, "remarks");
}

class Page {
 public:
  explicit Page(const Overview& overview) : overview_(overview) {
    choose_charted();
    add_rates();
    add_sweeps();
    for (const ChartKind& kind : chart_kinds) {
      add_featured(kind);
    }
    frame_.add_section("pictures", "Pictures", "",
                       folded(cards_html(picture_cards(overview)), "cards wide"));
    add_other_cases();
    frame_.add_section("failures", "Failures", "", remarks_html(overview.failures));
    frame_.add_section("notes", "Notes", "", remarks_html(overview.notes));
    add_environment();
  }

  [[nodiscard]] Html whole() const {
    return frame_.whole(overview_.title, overview_.subtitle, headline_html());
  }

 private:
  // Where there are too many to show all, the extremes of each group stay open.
  void choose_charted() {
    std::vector<const RunCase*> wanted;
    std::set<std::string> ids;
    for (const CaseGroup& group : overview_.groups) {
      for (const RunCase& one : group.cases) {
        if (one.result->samples_per_second || one.result->status == Status::missed_target) {
          wanted.push_back(&one);
          ids.insert(one.result->config.id);
        }
      }
    }
    std::set<std::string> first;
    for (const bool fastest : {true, false}) {
      for (const CaseGroup& group : overview_.groups) {
        if (const auto ranked = group.ranked(); !ranked.empty() && first.size() < most_featured) {
          first.insert((fastest ? ranked.front() : ranked.back())->result->config.id);
        }
      }
    }
    for (const RunCase* one : wanted) {
      if (ids.size() <= most_featured || first.contains(one->result->config.id)) {
        featured_.push_back(one);
      } else if (others_.size() < most_charted) {
        others_.emplace(one->number, one);
      } else {
        ++uncharted_;
      }
    }
  }

  [[nodiscard]] Html headline_html() const {
    constexpr std::array state_classes{"good", "unfinished", "bad"};
    Html warnings;
    if (!overview_.failures.empty()) {
      warnings.add(R"(See the <a href="#failures">reasons</a>. )");
    }
    for (const std::string& warning : overview_.warnings) {
      warnings.add("{} ", {warning});
    }
    if (!overview_.notes.empty()) {
      warnings.add(
          R"(Read the <a href="#notes">{}</a> with these figures.)",
          {overview_.notes.size() == 1 ? "note" : counted(std::ssize(overview_.notes), "note")});
    }
    Html tiles;
    size_t count = 0;
    for (const CaseGroup& group : overview_.groups) {
      const std::vector<const RunCase*> ranked = group.ranked();
      if (!ranked.empty() && ++count <= most_tiles) {
        tiles += tile(group, ranked);
      }
    }
    return html(R"(<div class="answer {}"><strong>{}</strong><p>{}</p></div>)"
                R"(<div class="tiles">{}</div>)",
                {state_classes.at(static_cast<size_t>(overview_.state)), overview_.headline,
                 warnings, tiles});
  }

  // Where there is a target, the time to it is what was asked for. Tokens come before samples.
  static Html tile(const CaseGroup& group, const std::vector<const RunCase*>& ranked) {
    const auto to_target = [](const RunCase* one) {
      return number_at(one->result->metrics, "seconds_to_target").value_or(HUGE_VAL);
    };
    const RunCase* best = std::ranges::min(ranked, {}, to_target);
    std::string figure = rate_text(best->rate());
    std::string unit = "samples/s " + margin_text(*best->result);
    const bool arrived = std::isfinite(to_target(best));
    if (arrived) {
      figure = time_text(to_target(best));
      unit = "to the target " + text_at(best->result->settings, "measure.until.metric");
    }
    for (const auto& [metric, name] : {std::pair{decode_rate_key, "decode tokens/s "},
                                       {prefill_rate_key, "prefill tokens/s "},
                                       {token_rate_key, "tokens/s "}}) {
      const auto rate = [metric](const RunCase* one) {
        return number_at(one->result->metrics, metric).value_or(0);
      };
      if (const RunCase* fastest = std::ranges::max(ranked, {}, rate);
          !arrived && rate(fastest) > 0) {
        best = fastest;
        figure = rate_text(rate(best));
        unit = name + margin_text(*best->result, metric);
        break;
      }
    }
    const CaseResult& result = *best->result;
    Html latency;
    if (const auto p50 = p50_latency(result), p99 = p99_latency(result); p50 && p99) {
      latency.add("<p>latency: p50 {}, p99 {}</p>", {time_text(*p50), time_text(*p99)});
    }
    return html("<div><h2>{}</h2><p><b>{}</b> {}</p>{}<p>{}</p></div>",
                {group.name, figure, unit, latency,
                 ranked.size() > 1
                     ? "best of " + count_text(std::ssize(ranked)) + ": " + best->name
                     : "batch " + count_text(result.config.batch_size * result.config.replicas)});
  }

  static Html rate_bar(const RunCase& one, double full_rate) {
    const CaseResult& result = *one.result;
    if (!result.samples_per_second) {
      return status_badge(name_of(result.status));
    }
    Html marks = html(R"(<i class="{}" style="width:{}"></i>)",
                      {colour_class(one.run), share_text(one.rate() / full_rate)});
    if (const auto ci95 = one.ci95()) {
      marks.add(R"(<u style="left:{};right:{}"></u>)",
                {share_text((*ci95)[0] / full_rate), share_text(1 - (*ci95)[1] / full_rate)});
    }
    return html(R"(<div class="bar">{}</div>)", {marks});
  }

  [[nodiscard]] Html rate_row(const RunCase& one, double full_rate, bool open) const {
    Html name = others_.contains(one.number)
                    ? html(R"(<a href="#case-{}">{}</a>)", {one.number, one.result->config.id})
                    : Html(one.result->config.id);
    if (one.result->samples_per_second && one.result->verified.value_or(false)) {
      name.add(R"(<span class="verified" title="verified">✓</span>)");
    }
    for (const std::string& caveat : one.caveats()) {
      name.add(" {}", {status_badge(caveat)});
    }
    if (overview_.runs.size() > 1) {
      name.add("<small>{}</small>", {overview_.run_names[one.run]});
    }
    Html cells;
    for (const ValueColumn& column : overview_.columns) {
      const std::string& cell = column.cells[one.number - 1];
      cells += cell.empty() ? html("<td></td>")
                            : html(R"(<td data-name="{}">{}</td>)", {column.heading, cell});
    }
    return html("<tr{}><th>{}</th><td>{}</td>{}</tr>\n",
                {open ? Html() : html(R"( class="more")"), name, rate_bar(one, full_rate), cells});
  }

  // One run's long table is ranked, so that the rows left open are the ones to know about.
  [[nodiscard]] Html rate_rows(const CaseGroup& group, size_t open_rows, bool ranks) const {
    std::vector<const RunCase*> rows = ranks ? group.ranked() : std::vector<const RunCase*>();
    double full_rate = 0;
    for (const RunCase& one : group.cases) {
      const double high = one.ci95().value_or(std::array{0.0, 0.0})[1];
      full_rate = std::max(full_rate, std::clamp(high, one.rate(), 2 * one.rate()));
      if (!ranks || !one.result->samples_per_second) {
        rows.push_back(&one);
      }
    }
    Html body;
    for (size_t i = 0; i < rows.size(); ++i) {
      body += rate_row(*rows[i], full_rate, i < open_rows);
    }
    return html("<tbody>{}</tbody>", {body});
  }

  void add_rates() {
    if (overview_.columns.empty()) {
      return;
    }
    const bool folds = overview_.cases.size() > most_open_rows;
    const bool ranks = folds && overview_.runs.size() == 1;
    const size_t open_rows =
        folds ? std::max(overview_.runs.size(), most_open_rows / 2 / overview_.groups.size())
              : most_open_rows;
    Html headings;
    for (const ValueColumn& column : overview_.columns) {
      headings.add("<th>{}</th>", {column.heading});
    }
    Html bodies;
    for (const CaseGroup& group : overview_.groups) {
      bodies += rate_rows(group, open_rows, ranks);
    }
    Html table = html(R"(<div class="rates"><table><thead><tr><th>case</th><td></td>{}</tr>)"
                      "</thead>{}</table></div>",
                      {headings, bodies});
    if (folds) {
      table.add("<details><summary>All {}</summary></details>",
                {counted(std::ssize(overview_.cases), "case")});
    }
    std::string help = "Means over fresh processes, with their 95% intervals. ";
    help += overview_.groups.size() > 1 ? "Each model and phase has its own scale. " : "";
    help += ranks ? "The highest come first. " : "";
    if (overview_.runs.size() > 1) {
      help += "The change is from " + overview_.run_names[0] +
              ", and can be noise: “plugbench compare” gives a verdict.";
    }
    frame_.add_section("rates", "Rates", help, table);
  }

  void add_sweeps() {
    Cards cards;
    for (const CaseGroup& group : overview_.groups) {
      std::ranges::move(sweep_cards(group), std::back_inserter(cards));
    }
    frame_.add_section("sweeps", "Sweeps", "", folded(cards_html(cards), "cards wide"));
  }

  void add_featured(const ChartKind& kind) {
    std::vector<Html> all;
    for (const RunCase* one : featured_) {
      for (const Card& card : kind.cards(*one->result, featured_points)) {
        all.push_back(card_html(one->name, card));
      }
    }
    Html help = kind.help;
    if (!others_.empty()) {
      help.add(R"( These are the extremes; see also the <a href="#others">other cases</a>.)");
    }
    frame_.add_section(kind.anchor, kind.heading, help, folded(all, "cards"));
  }

  void add_other_cases() {
    std::vector<Html> items;
    for (const auto& [number, one] : others_) {
      Html cards;
      for (const ChartKind& kind : chart_kinds) {
        for (const Html& card : cards_html(kind.cards(*one->result, folded_points))) {
          cards += card;
        }
      }
      items.push_back(html(
          R"(<details><summary>{}</summary><div class="cards" id="case-{}">{}</div></details>)",
          {one->name, number, cards}));
    }
    const std::string help =
        uncharted_ == 0
            ? ""
            : "To keep this page small, " + counted(uncharted_, "more case") + " got no charts.";
    frame_.add_section("others", "Other cases", help, folded(items, "cases"));
  }

  void add_environment() {
    Html differing;
    Html shared;
    for (const EnvironmentRow& fact : overview_.environment) {
      Html values;
      for (size_t run = 0; fact.values.size() > 1 && run < fact.values.size(); ++run) {
        values.add("<p>{} <small>{}</small></p>", {fact.values[run], overview_.run_names[run]});
      }
      (values.empty() ? shared : differing)
          .add("<div><dt>{}</dt><dd>{}</dd></div>\n",
               {fact.name, values.empty() ? Html(fact.values[0]) : values});
    }
    Html config;
    for (const auto& [key, value] : overview_.settings) {
      config.add("<div><dt>{}</dt><dd>{}</dd></div>\n", {key, value});
    }
    Html body;
    if (!differing.empty()) {
      body.add("<h3>What differs</h3><dl>{}</dl><h3>What the runs share</h3>", {differing});
    }
    body.add(
        "<dl>{}</dl><details><summary>Settings that all cases share</summary><dl>{}</dl>"
        "</details>",
        {shared, config});
    frame_.add_section("environment", "Environment", "", body);
  }

  const Overview& overview_;
  std::vector<const RunCase*> featured_;
  std::map<size_t, const RunCase*> others_;  // by number
  int64_t uncharted_ = 0;
  PageFrame frame_;
};

OutputFile run_report_file(const std::filesystem::path& folder) {
  return {"the run's report", folder / run_report_name, is_html_report};
}

}  // namespace

std::string html_report(std::span<const Results> runs) {
  const Overview overview(runs);
  return Page(overview).whole().markup();
}

bool is_html_report(std::string_view content) {
  return content.starts_with("<!DOCTYPE html>\n") &&
         content.substr(0, content.find("</title>")).ends_with(" · plugbench");
}

void check_run_report(const std::filesystem::path& folder) {
  if (std::error_code ignored; std::filesystem::exists(folder / run_report_name, ignored)) {
    run_report_file(folder);
  }
}

std::filesystem::path write_run_report(const std::filesystem::path& folder) {
  const Results results = read_results(folder);
  run_report_file(folder).write(html_report({&results, 1}));
  return folder / run_report_name;
}

}  // namespace plugbench
