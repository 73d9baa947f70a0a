#include "core/report/layout.hpp"

#include <algorithm>
#include <format>

#include "core/experiment/printable.hpp"

namespace plugbench {
namespace {

constexpr size_t gap = 2;

std::string line_of(const Row& row, const std::vector<Column>& columns,
                    const std::vector<size_t>& widths, size_t indent) {
  std::string line(indent, ' ');
  for (size_t i = 0; i < columns.size(); ++i) {
    if (widths[i] != 0) {
      const std::string cell = i < row.size() ? printable(row[i]) : "";
      const size_t padding = widths[i] - display_width(cell);
      const size_t before = columns[i].align == Align::right ? padding : 0;
      line.append(before, ' ').append(cell).append(padding - before + gap, ' ');
    }
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return line + "\n";
}

}  // namespace

// std::format knows which characters are wide or combining, and shows it only in how it pads.
size_t display_width(std::string_view text) {
  const size_t ample = 2 * text.size() + 1;
  return ample + text.size() - std::formatted_size("{:<{}}", text, ample);
}

std::string clipped(std::string_view text, size_t columns) {
  std::string shown = printable(text);
  if (display_width(shown) <= columns) {
    return shown;
  }
  return columns <= 3 ? std::string(columns, '.') : std::format("{:.{}}...", shown, columns - 3);
}

std::string paragraph(std::string_view opening, std::string_view text) {
  const size_t indent = std::min(opening.find_first_not_of(' '), opening.size()) + 4;
  std::string lines = printable(opening);
  for (size_t start = 0;;) {
    const size_t end = std::min(text.find('\n', start), text.size());
    lines.append(printable(text.substr(start, end - start))).append("\n");
    start = end + 1;
    if (start >= text.size()) {
      return lines;
    }
    lines.append(indent, ' ');
  }
}

std::string table_text(const std::vector<Column>& columns, const std::vector<Row>& rows,
                       size_t indent) {
  std::vector<size_t> widths(columns.size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths.at(i) = std::max(widths.at(i), display_width(printable(row[i])));
    }
  }
  Row headings;
  Row rules;
  bool headed = false;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (widths[i] != 0) {
      widths[i] = std::max(widths[i], display_width(printable(columns[i].heading)));
      headed = headed || !columns[i].heading.empty();
    }
    headings.push_back(columns[i].heading);
    rules.emplace_back(widths[i], '-');
  }
  std::string text;
  if (headed) {
    text = line_of(headings, columns, widths, indent) + line_of(rules, columns, widths, indent);
  }
  for (const Row& row : rows) {
    text += line_of(row, columns, widths, indent);
  }
  return text;
}

}  // namespace plugbench
