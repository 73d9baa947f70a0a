// The views that people read.
#include "core/tools/trend/views.hpp"

#include <algorithm>
#include <format>

#include "core/base/text/markdown.hpp"
#include "core/base/text/units.hpp"
#include "core/tools/compare/html_view.hpp"

namespace plugbench::trend {

using namespace wording;

namespace {

constexpr const char* page_title = "Trend";

std::string label_of(const RunLabel& run) {
  return run.name + " (" + run.started + ")";
}

std::string subject_sentence(const Trend& trend) {
  return std::format("{} from {} to {}: {}, threshold {}", counted(std::ssize(trend.runs), "run"),
                     trend.runs.front().started, trend.runs.back().started, trend.options.metric,
                     short_percent_text(trend.options.threshold));
}

std::string tally_of(const Trend& trend) {
  std::vector<Verdict> verdicts;
  std::ranges::transform(trend.cases, std::back_inserter(verdicts), &CaseTrend::verdict);
  return tally_text(verdicts);
}

std::string change_sentence(const Change& change, const Course& course, const Trend& trend) {
  const std::string amount =
      (course.metric.name == trend.options.metric ? "" : course.metric.name + ", ") +
      cost_name(course.metric) + " " + change_text(change.change);
  return change.is_step
             ? std::format("a step change at {}: {}", label_of(trend.runs[change.first]), amount)
             : std::format("a creep from {} to {}: {} in {}", label_of(trend.runs[change.first]),
                           trend.runs[change.last].name, amount,
                           counted(static_cast<int64_t>(change.last - change.first + 1), "run"));
}

void add_explanation(const Change& change, const Trend& trend, Lines& lines) {
  constexpr size_t most_differences = 12;
  const std::string between = "between " + trend.runs[change.between[0]].name + " and " +
                              trend.runs[change.between[1]].name;
  lines.push_back(change.differences.empty()
                      ? "nothing differs in the environment or the config " + between
                      : "this changed " + between + ":");
  const auto shown = [](const std::string& value) { return value.empty() ? "(none)" : value; };
  const std::span all = change.differences;
  for (const Difference& one : all.first(std::min(all.size(), most_differences))) {
    lines.push_back(std::format("{} {}: {} to {}", one.area, one.key, shown(one.baseline),
                                shown(one.candidate)));
  }
  if (all.size() > most_differences) {
    lines.push_back(std::format("and {} more", all.size() - most_differences));
  }
  if (change.slowdown && !change.slowdown->layers.empty()) {
    std::ranges::move(slowdown_lines(*change.slowdown), std::back_inserter(lines));
  }
}

// Each cause in full, and the latest few of the other changes.
void add_changes(const Course& course, const Trend& trend, Lines& lines) {
  constexpr size_t most_changes = 5;
  if (course.cause) {
    lines.push_back(change_sentence(course.changes[*course.cause], course, trend));
    add_explanation(course.changes[*course.cause], trend, lines);
  }
  const size_t count = course.changes.size();
  for (size_t i = count - std::min(count, most_changes); i < count; ++i) {
    if (i != course.cause) {
      lines.push_back((course.cause ? "also " : "") +
                      change_sentence(course.changes[i], course, trend));
    }
  }
}

std::vector<std::pair<std::string, Lines>> sections_of(const Trend& trend) {
  std::vector<std::pair<std::string, Lines>> sections;
  for (const CaseTrend& one : trend.cases) {
    Lines lines;
    if (!one.reason.empty()) {
      lines.push_back(one.reason);
    }
    for (const Course& course : one.courses) {
      add_changes(course, trend, lines);
    }
    const std::vector<Point>& points = one.courses.front().points;
    if (const auto outliers = std::ranges::count(points, true, &Point::is_outlier); outliers > 0) {
      const auto latest =
          std::ranges::find(points.rbegin(), points.rend(), true, &Point::is_outlier);
      lines.push_back(counted(outliers, "outlier") + " left out, the latest " +
                      trend.runs[latest->run].name);
    }
    std::ranges::copy(one.notes, std::back_inserter(lines));
    const Course& deciding = one.courses[one.deciding];
    const bool has_risen = exit_code_of(one.verdict, trend.options) == 1 && deciding.cause;
    if (!lines.empty()) {
      sections.emplace_back(
          one.id + ": " + name_of(one.verdict) +
              (has_risen ? " since " + trend.runs[deciding.changes[*deciding.cause].first].name
                         : ""),
          std::move(lines));
    }
  }
  return sections;
}

// The further courses of a case get a row only where they do not pass.
TableContent table_of(const Trend& trend) {
  TableContent table{{{"case"},
                      {"verdict"},
                      {"runs", Align::right},
                      {"before", Align::right},
                      {"now", Align::right},
                      {cost_name(trend.cases.front().courses.front().metric), Align::right},
                      {"95% interval", Align::right}}};
  for (const CaseTrend& one : trend.cases) {
    for (const Course& course : one.courses) {
      const bool is_first = &course == one.courses.data();
      if (is_first || course.verdict != Verdict::pass) {
        table.rows.push_back(
            {is_first ? one.id : "- " + course.metric.name,
             name_of(is_first ? one.verdict : course.verdict),
             count_text(std::ssize(course.points)), value_text(course.before, course.metric),
             value_text(course.now, course.metric),
             course.change ? change_text(*course.change) : "", interval_text(course.interval)});
      }
    }
  }
  return table;
}

Lines warnings_of(const Trend& trend) {
  Lines sentences;
  std::ranges::transform(trend.warnings, std::back_inserter(sentences),
                         [](const std::string& warning) { return "Warning: " + warning + "."; });
  return sentences;
}

Chart chart_of(const Course& course, const Trend& trend) {
  Series runs{Mark::dots, "c0", {}, "a run"};
  Series outliers{Mark::rings, "ink"};
  Series levels{Mark::line, colour_of(course.verdict), {}, "the fitted level"};
  Series limit{Mark::dashes, "bad"};
  for (const Point& point : course.points) {
    const auto number = static_cast<double>(point.run + 1);
    (point.is_outlier ? outliers : runs)
        .points.push_back(
            {number, point.value,
             label_of(trend.runs[point.run]) + ": " + value_text(point.value, course.metric)});
    levels.points.push_back({number, point.level});
  }
  outliers.label = outliers.points.empty() ? "" : "an outlier";
  if (course.limit) {
    limit.label = "the threshold";
    limit.points = {{1, *course.limit}, {static_cast<double>(trend.runs.size()), *course.limit}};
  }
  return {{.label = "runs, in the order of their start", .whole = true},
          {.label = course.metric.name},
          {limit, course.limit ? levels : Series(), runs, outliers}};
}

// The worst cases first.
std::vector<Html> charts_html(const Trend& trend) {
  std::vector<const CaseTrend*> cases;
  std::ranges::transform(trend.cases, std::back_inserter(cases),
                         [](const CaseTrend& one) { return &one; });
  std::ranges::stable_sort(cases, {}, &CaseTrend::verdict);
  Cards cards;
  for (const CaseTrend* one : cases) {
    for (const Course& course : one->courses) {
      add_chart(
          cards, one->id,
          name_of(course.verdict) +
              (course.cause ? ", " + change_sentence(course.changes[*course.cause], course, trend)
                            : ""),
          chart_of(course, trend));
    }
  }
  return cards_html(cards);
}

Html table_html(const Trend& trend) {
  const TableContent table = table_of(trend);
  Html head;
  Html body;
  for (const Column& column : std::span(table.columns).subspan(2)) {
    head.add("<th>{}</th>", {column.heading});
  }
  for (const Row& row : table.rows) {
    Verdict verdict{};
    boost::describe::enum_from_string(row[1].c_str(), verdict);
    body.add("<tr><th>{}</th><td>{}</td>", {row[0], badge_html(verdict)});
    for (size_t i = 2; i < row.size(); ++i) {
      body.add(R"(<td data-name="{}">{}</td>)", {table.columns[i].heading, row[i]});
    }
    body.add("</tr>\n");
  }
  return html(R"(<div class="rates"><table><thead><tr><th>case</th><td></td>{}</tr></thead>)"
              "<tbody>{}</tbody></table></div>",
              {head, body});
}

}  // namespace

std::string trend_text(const Trend& trend) {
  const TableContent table = table_of(trend);
  std::string text =
      wrapped("", subject_sentence(trend), 2) + "\n" + table_text(table.columns, table.rows);
  for (const auto& [heading, lines] : sections_of(trend)) {
    text += "\n" + wrapped("", printable(heading), 4);
    for (const std::string& line : lines) {
      text += wrapped("  ", line, 4);
    }
  }
  text += "\n";
  for (const std::string& sentence : warnings_of(trend)) {
    text += wrapped("", printable(sentence), 0);
  }
  return text + tally_of(trend) + "\n";
}

std::string trend_markdown(const Trend& trend) {
  const TableContent table = table_of(trend);
  std::string text = "## " + tally_of(trend) + "\n\n" + markdown_text(subject_sentence(trend)) +
                     "\n\n" + markdown_table(table.columns, table.rows);
  for (const auto& [heading, lines] : sections_of(trend)) {
    text += "\n### " + markdown_text(heading) + "\n\n";
    for (const std::string& line : lines) {
      text += "- " + markdown_text(line) + "\n";
    }
  }
  for (const std::string& sentence : warnings_of(trend)) {
    text += "\n" + markdown_text(sentence) + "\n";
  }
  return signed_markdown(text);
}

std::string trend_html(const Trend& trend) {
  PageFrame page;
  page.add_section("cases", "Cases", "Each case's level now, against its best earlier level.",
                   table_html(trend));
  page.add_section("findings", "Findings", "", sections_html(sections_of(trend)));
  page.add_section("charts", "Over time", "Hover over a run for its name.",
                   folded(charts_html(trend), "cards wide"));
  const Verdict worst = std::ranges::min_element(trend.cases, {}, &CaseTrend::verdict)->verdict;
  return page
      .whole(page_title, {subject_sentence(trend)},
             answer_html(worst, tally_of(trend), warnings_of(trend)))
      .markup();
}

bool is_trend_html(std::string_view content) {
  return is_page_titled(content, page_title);
}

}  // namespace plugbench::trend
