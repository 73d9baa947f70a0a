#include "core/tools/health/views.hpp"

#include <algorithm>
#include <format>

#include "core/base/text/terminal.hpp"
#include "core/base/text/units.hpp"
#include "core/base/text/xml.hpp"
#include "core/tools/health/judge.hpp"
#include "core/tools/health/wording.hpp"
#include "core/tools/views/page.hpp"

namespace plugbench::health {
namespace {

using Checks = std::vector<const Check*>;

// Each once, with the nodes that have it where not all do.
std::vector<std::string> notes_of(const Findings& findings) {
  std::map<std::string, std::vector<std::string>> nodes_by_note;
  for (const Node& node : findings.nodes) {
    for (const std::string& note : node.notes) {
      nodes_by_note[note].push_back(node.name);
    }
  }
  const auto answered =
      std::ranges::count_if(findings.nodes, [](const Node& node) { return !node.cpu.empty(); });
  std::vector<std::string> notes = findings.notes;
  for (const auto& [note, nodes] : nodes_by_note) {
    notes.push_back(std::ssize(nodes) >= answered ? note : joined(nodes) + ": " + note);
  }
  return notes;
}

std::string lowest_text(const Checks& checks) {
  const std::optional<double> share = lowest_share(checks);
  return share ? percent_text(*share) : "";
}

// The names of the checks that are behind a node's verdict.
std::string causes_text(const Checks& checks) {
  std::vector<std::string> causes;
  for (const Check* check : checks) {
    const std::string cause = check->device == whole_node || check->device == network
                                  ? check->name
                                  : check->device + " " + check->name;
    if (check->verdict != Verdict::healthy && check->verdict == checks.front()->verdict &&
        std::ranges::count(causes, cause) == 0) {
      causes.push_back(cause);
    }
  }
  return joined(causes);
}

std::string fleet_table(const Findings& findings) {
  auto by_node = checks_by_node(findings);
  std::vector<Row> rows;
  rows.reserve(findings.nodes.size());
  for (const Node& node : findings.nodes) {
    rows.push_back({node.name, name_of(node.verdict), lowest_text(by_node[node.name]),
                    causes_text(by_node[node.name])});
  }
  std::string text =
      table_text({{"node"}, {"verdict"}, {"lowest rate", Align::right}, {"because of"}}, rows);
  for (const Check* check : by_node[""]) {
    text += check->value ? std::format("\n{}: {}\n", check_text(*check),
                                       value_text(check->value, check->unit))
                         : "";
  }
  return text;
}

// The bases are long and few, so they are numbered below the table.
std::string machine_tables(const Findings& findings) {
  std::map<std::string, std::vector<Row>> rows;
  std::vector<std::string> bases;
  for (const Check& check : findings.checks) {
    if (std::ranges::count(bases, check.basis) == 0) {
      bases.push_back(check.basis);
    }
    const size_t between = check.device.find(" to ");
    rows[check.device.substr(0, between)].push_back(
        {between == std::string::npos ? check_text(check)
                                      : check.name + check.device.substr(between),
         value_text(check.value, check.unit), value_text(check.expected, check.unit),
         std::to_string(std::ranges::find(bases, check.basis) - bases.begin() + 1),
         name_of(check.verdict)});
  }
  const Node& node = findings.nodes.front();
  std::string text;
  for (const auto& [device, own] : rows) {
    const auto facts = std::ranges::find(node.devices, device, &DeviceFacts::device);
    const std::string title =
        facts != node.devices.end() ? device + ", " + facts->model : node.name;
    text += wrapped("", printable(title), 2) +
            table_text({{"check"},
                        {"value", Align::right},
                        {"expected", Align::right},
                        {"basis", Align::right},
                        {"verdict"}},
                       own, 2) +
            "\n";
  }
  for (size_t i = 0; i < bases.size(); ++i) {
    text += wrapped(std::format("Basis {}: ", i + 1), printable(bases[i]), 2);
  }
  return text;
}

const char* colour_of(Verdict verdict) {
  return verdict == Verdict::healthy        ? "good"
         : verdict == Verdict::inconclusive ? "unfinished"
                                            : "bad";
}

Html badge(Verdict verdict) {
  return html(R"(<span class="badge {}">{}</span>)", {colour_of(verdict), name_of(verdict)});
}

Html checks_html(const Checks& checks) {
  Html rows;
  for (const Check* check : checks) {
    rows.add(
        R"(<tr><th>{}<small>{}</small></th><td>{}</td><td data-name="value">{}</td>)"
        R"(<td data-name="expected">{}</td><td data-name="limit">{}</td><td class="prose">{}</td></tr>)"
        "\n",
        {check_text(*check), check->device, badge(check->verdict),
         value_text(check->value, check->unit), value_text(check->expected, check->unit),
         value_text(check->limit, check->unit), check->basis});
  }
  return html(
      R"(<div class="rates"><table><thead><tr><th>check</th><td></td><th>value</th><th>expected</th>)"
      R"(<th>limit</th><th class="prose">basis</th></tr></thead><tbody>{}</tbody></table></div>)",
      {rows});
}

Html timelines_html(const Node& node) {
  constexpr size_t points = TimelineBuilder::most_points;
  Html cards;
  for (const DeviceFacts& device : node.devices) {
    for (const Card& card : cards_of_timelines({&device.timeline}, points)) {
      cards += card_html(device.device + ", " + device.model, card);
    }
  }
  return cards.empty() ? cards : html(R"(<div class="cards">{}</div>)", {cards});
}

void add_fleet_sections(PageFrame& page, const Findings& findings) {
  constexpr size_t most_detailed_nodes = 32;
  auto by_node = checks_by_node(findings);
  Html rows;
  Html details;
  for (size_t shown = 0; const Node& node : findings.nodes) {
    const Checks& checks = by_node[node.name];
    rows.add(
        R"(<tr><th>{}<small>{}</small></th><td>{}</td><td data-name="lowest rate">{}</td><td class="prose">{}</td></tr>)"
        "\n",
        {node.name, node.cpu, badge(node.verdict), lowest_text(checks), causes_text(checks)});
    if (++shown <= most_detailed_nodes) {
      details.add("<details><summary>{}</summary>{}<h3></h3>{}</details>\n",
                  {node.name, checks_html(checks), timelines_html(node)});
    }
  }
  page.add_section(
      "nodes", "Nodes",
      "The worst come first. The lowest rate is a share of what was expected of it.",
      html(R"(<div class="rates"><table><thead><tr><th>node</th><td></td><th>lowest rate</th>)"
           R"(<th class="prose">because of</th></tr></thead><tbody>{}</tbody></table></div>)",
           {rows}));
  page.add_section("network", "Network", "",
                   by_node[""].empty() ? Html() : checks_html(by_node[""]));
  page.add_section("checks", "Checks",
                   findings.nodes.size() > most_detailed_nodes
                       ? "Of the first nodes; health.json has them all."
                       : "",
                   html(R"(<div class="cases">{}</div>)", {details}));
}

}  // namespace

std::string findings_text(const Findings& findings) {
  constexpr int64_t most_findings = 30;
  std::string text = findings.nodes.size() > 1 ? fleet_table(findings) : machine_tables(findings);
  for (const std::string& note : notes_of(findings)) {
    text += wrapped("Note: ", note, 2);
  }
  text += "\n";
  int64_t count = 0;
  for (const Verdict verdict : {Verdict::faulty, Verdict::suspect, Verdict::inconclusive}) {
    for (const Check& check : findings.checks) {
      if (check.verdict == verdict && ++count <= most_findings) {
        text +=
            wrapped(name_of(verdict) + ": ",
                    part_text(check, findings) + ", " + check_text(check) + ": " + check.reason, 2);
      }
    }
  }
  text += count > most_findings
              ? "health.json has " + counted(count - most_findings, "more finding") + ".\n"
              : "";
  return text + (count > 0 ? "\n" : "") + printable(findings.summary) + "\n";
}

std::string findings_junit(const Findings& findings) {
  constexpr std::array elements{"system-out", "failure", "failure", "error"};
  std::map<std::string, int64_t> counts;
  std::string cases;
  for (const Check& check : findings.checks) {
    const std::string element = elements.at(static_cast<size_t>(check.verdict));
    ++counts[element];
    const std::string figures =
        std::format("value: {}; expected: {}; basis: {}", value_text(check.value, check.unit),
                    value_text(check.expected, check.unit), check.basis);
    const std::string attributes =
        check.verdict == Verdict::healthy
            ? ""
            : std::format(R"( type="{}" message="{}")", name_of(check.verdict),
                          xml_text(finding_text(check, findings)));
    cases += std::format(
        "    <testcase classname=\"plugbench.health.{0}\" name=\"{1}\">\n"
        "      <{2}{3}>{4}</{2}>\n"
        "    </testcase>\n",
        xml_text(check.node.empty() ? "fleet" : check.node),
        xml_text(check.device + " " + check_text(check)), element, attributes, xml_text(figures));
  }
  return std::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites {0}>
  <testsuite name="plugbench health" {0}>
{1}    <system-out>{2}</system-out>
  </testsuite>
</testsuites>
)",
                     std::format(R"(tests="{}" failures="{}" errors="{}")", findings.checks.size(),
                                 counts["failure"], counts["error"]),
                     cases, xml_text(findings.summary));
}

std::string findings_html(const Findings& findings) {
  PageFrame page;
  std::vector<Html> remarks;
  for (const Verdict verdict : {Verdict::faulty, Verdict::suspect, Verdict::inconclusive}) {
    for (const Check& check : findings.checks) {
      if (check.verdict == verdict) {
        remarks.push_back(html("<div>{}<b>{}, {}</b><p>{}</p></div>\n",
                               {badge(verdict), part_text(check, findings), check_text(check),
                                lines_html(check.reason)}));
      }
    }
  }
  page.add_section("findings", "Findings", "", folded(remarks, "remarks"));
  const Node& first = findings.nodes.front();
  if (findings.nodes.size() > 1) {
    add_fleet_sections(page, findings);
  } else {
    page.add_section("checks", "Checks", "", checks_html(checks_by_node(findings)[first.name]));
    page.add_section("soak", "Soak", "Real training on all devices at once.",
                     timelines_html(first));
  }
  std::vector<Html> notes;
  for (const std::string& note : notes_of(findings)) {
    notes.push_back(html("<div><p>{}</p></div>\n", {lines_html(note)}));
  }
  page.add_section("notes", "Notes", "", folded(notes, "remarks"));
  const std::string verdict = name_of(findings.verdict);
  return page
      .whole(
          "Health of " + (findings.nodes.size() > 1 ? counted(std::ssize(findings.nodes), "node")
                                                    : first.name),
          {findings.started, clock_text(findings.seconds), "plugbench " + findings.plugbench},
          html(R"(<div class="answer {}"><strong>{}</strong><p>{}</p></div>)",
               {colour_of(findings.verdict), verdict, findings.summary.substr(verdict.size() + 2)}))
      .markup();
}

}  // namespace plugbench::health
