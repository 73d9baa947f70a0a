#include "core/tools/views/page.hpp"

#include "style_sheet.hpp"

namespace plugbench {

void PageFrame::add_section(const char* anchor, const char* heading, const Html& help,
                            const Html& body) {
  if (!body.empty()) {
    links_.add(R"(<a href="#{}">{}</a>)", {anchor, heading});
    sections_.add("<section id=\"{}\"><h2>{}</h2><p class=\"help\">{}</p>\n{}</section>\n",
                  {anchor, heading, help, body});
  }
}

// The policy makes the browser refuse any script and any request.
Html PageFrame::whole(const std::string& title, const std::vector<std::string>& subtitle,
                      const Html& headline) const {
  Html setting;
  for (const std::string& part : subtitle) {
    setting.add("<li>{}</li>", {part});
  }
  return html(
      R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{} · plugbench</title><link rel="icon" href="data:,">
<style>{}</style></head>
<body><header><p class="brand">plugbench</p><h1>{}</h1><ul class="setting">{}</ul>
{}</header>
<nav>{}</nav>
<main>{}</main></body></html>
)",
      {title, html(style_sheet), title, setting, headline, links_, sections_});
}

bool is_page_titled(std::string_view content, const std::string& title) {
  return content.starts_with("<!DOCTYPE html>\n") &&
         content.substr(0, content.find("</title>")).ends_with("<title>" + title + " · plugbench");
}

Html folded(const std::vector<Html>& items, const char* box) {
  constexpr size_t most_open_items = 6;
  const size_t shown = items.size() > most_open_items + 2 ? most_open_items : items.size();
  Html open;
  Html more;
  for (size_t i = 0; i < items.size(); ++i) {
    (i < shown ? open : more) += items[i];
  }
  Html all = open.empty() ? open : html(R"(<div class="{}">{}</div>)", {box, open});
  if (!more.empty()) {
    all.add(R"(<details><summary>{} more</summary><div class="{}">{}</div></details>)",
            {items.size() - shown, box, more});
  }
  return all;
}

Html card_html(const std::string& title, const Card& card) {
  return html("<figure><figcaption><b>{}</b>{}</figcaption>{}</figure>\n",
              {title, card.caption, card.body});
}

std::vector<Html> cards_html(const Cards& cards) {
  std::vector<Html> all;
  for (const Card& card : cards) {
    all.push_back(card_html(card.title, card));
  }
  return all;
}

Html lines_html(std::string_view text) {
  Html lines;
  for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos;) {
    lines.add("{}<br>", {text.substr(0, end)});
    text.remove_prefix(end + 1);
  }
  return lines += text;
}

}  // namespace plugbench
