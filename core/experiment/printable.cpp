#include "core/experiment/printable.hpp"

#include <array>
#include <cstdint>

namespace plugbench {
namespace {

struct Character {
  uint32_t code = 0;
  size_t bytes = 0;  // 0: not UTF-8
};

Character first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  if (lead < 0x80) {
    return {lead, 1};
  }
  const size_t bytes = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC0 || lead > 0xF4 || text.size() < bytes) {
    return {};
  }
  uint32_t code = lead & (0x7FU >> bytes);
  for (size_t i = 1; i < bytes; ++i) {
    const auto next = static_cast<uint8_t>(text[i]);
    if ((next & 0xC0U) != 0x80) {
      return {};
    }
    code = code << 6U | (next & 0x3FU);
  }
  constexpr std::array<uint32_t, 5> smallest_of_length{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < smallest_of_length[bytes] || code > 0x10FFFF || surrogate) {
    return {};
  }
  return {code, bytes};
}

bool is_control(uint32_t code) {
  const bool breaks_or_reorders_lines =
      (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || breaks_or_reorders_lines;
}

std::string hexadecimal(uint32_t value, size_t digits) {
  std::string text(digits, '0');
  for (size_t i = digits; i-- > 0; value >>= 4U) {
    text[i] = "0123456789abcdef"[value & 0xFU];
  }
  return text;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto [code, bytes] = first_character(text);
    if (bytes != 0 && !is_control(code)) {
      shown += text.substr(0, bytes);
    } else if (bytes > 1) {
      shown += "\\u" + hexadecimal(code, 4);
    } else {
      shown += "\\x" + hexadecimal(static_cast<uint8_t>(text.front()), 2);
    }
    text.remove_prefix(bytes == 0 ? 1 : bytes);
  }
  return shown;
}

std::string in_quotes(std::string_view text) {
  constexpr size_t longest_bytes = 120;
  size_t end = 0;
  while (end < text.size() && end < longest_bytes) {
    const size_t bytes = first_character(text.substr(end)).bytes;
    end += bytes == 0 ? 1 : bytes;
  }
  return "'" + printable(text.substr(0, end)) + (end < text.size() ? "...'" : "'");
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const size_t bytes = first_character(text).bytes;
    if (bytes == 0) {
      return false;
    }
    text.remove_prefix(bytes);
  }
  return true;
}

}  // namespace plugbench
