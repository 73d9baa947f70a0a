// What every HTML page is made of: the frame with its style sheet, sections, cards and folds.
#pragma once

#include "core/tools/views/cards.hpp"

namespace plugbench {

class PageFrame {
 public:
  // Adds nothing for an empty body.
  void add_section(const char* anchor, const char* heading, const Html& help, const Html& body);
  [[nodiscard]] Html whole(const std::string& title, const std::vector<std::string>& subtitle,
                           const Html& headline) const;

 private:
  Html links_;
  Html sections_;
};

// Whether a file holds a page of ours with this title.
bool is_page_titled(std::string_view content, const std::string& title);

// The first few items in a box of this class, and the rest behind a fold.
Html folded(const std::vector<Html>& items, const char* box);
Html card_html(const std::string& title, const Card& card);
std::vector<Html> cards_html(const Cards& cards);
// A worker's last output keeps its lines.
Html lines_html(std::string_view text);

}  // namespace plugbench
