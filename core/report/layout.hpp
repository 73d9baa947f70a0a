// Lays text out for a terminal. All of it is made printable on the way.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace plugbench {

// In a terminal's columns, of printable text.
size_t display_width(std::string_view text);
// Printable, and at most `columns` wide.
std::string clipped(std::string_view text, size_t columns);
// Whole lines: the first after `opening`, and the others indented below it.
std::string paragraph(std::string_view opening, std::string_view text);

enum class Align { left, right };

struct Column {
  std::string heading;
  Align align = Align::left;
};

using Row = std::vector<std::string>;

// Leaves out a column whose cells are all empty, and the headings when there are none.
std::string table_text(const std::vector<Column>& columns, const std::vector<Row>& rows,
                       size_t indent = 0);

}  // namespace plugbench
