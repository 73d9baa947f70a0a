// Text in XML.
#pragma once

#include <utility>

#include "core/base/text/printable.hpp"
#include "core/base/text/strings.hpp"

namespace plugbench {

// Fit for an attribute or an element. XML has no way to hold U+FFFE and U+FFFF.
inline std::string xml_text(std::string_view text) {
  std::string escaped = printable(text);
  for (const auto& [plain, escape] : {std::pair("&", "&amp;"),
                                      {"<", "&lt;"},
                                      {">", "&gt;"},
                                      {"\"", "&quot;"},
                                      {"\xEF\xBF\xBE", "\\ufffe"},
                                      {"\xEF\xBF\xBF", "\\uffff"}}) {
    escaped = replaced(std::move(escaped), plain, escape);
  }
  return escaped;
}

}  // namespace plugbench
