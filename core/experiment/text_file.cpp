#include "core/experiment/text_file.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <string_view>
#include <system_error>

namespace plugbench {
namespace {

using namespace std::string_view_literals;

constexpr size_t largest_file_bytes = size_t{1} << 20U;

struct CloseFile {
  void operator()(std::FILE* stream) const { std::fclose(stream); }
};

// Never asks for the size, which a pipe does not have.
std::string read_bytes(const std::filesystem::path& file, const Place& whole) {
  std::string bytes(largest_file_bytes + 1, '\0');
  const std::unique_ptr<std::FILE, CloseFile> stream(std::fopen(file.c_str(), "rb"));
  if (stream) {
    bytes.resize(std::fread(bytes.data(), 1, bytes.size(), stream.get()));
  }
  if (!stream || std::ferror(stream.get()) != 0) {
    refuse(whole, "cannot read the file: " + std::generic_category().message(errno));
  }
  if (bytes.size() > largest_file_bytes) {
    refuse(whole, "the file is larger than 1 MiB, the limit for an experiment file");
  }
  return bytes;
}

Place place_after(std::string_view text, const Place& start) {
  return {start.source, 1 + static_cast<int>(std::count(text.begin(), text.end(), '\n'))};
}

struct Encoding {
  size_t unit_bytes = 1;
  bool big_endian = false;
};

// With no byte order mark the first character is ASCII, so its zero bytes give the encoding.
Encoding detect_encoding(std::string_view bytes) {
  if (bytes.size() < 2) {
    return {};
  }
  if (bytes.starts_with("\0\0"sv)) {
    return {4, true};
  }
  if (bytes.starts_with("\xFE\xFF") || bytes[0] == '\0') {
    return {2, true};
  }
  if (bytes.starts_with("\xFF\xFE") || bytes[1] == '\0') {
    return {bytes.substr(2).starts_with("\0\0"sv) ? 4U : 2U, false};
  }
  return {};
}

void append_utf8(std::string& text, uint32_t code) {
  const unsigned trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const uint32_t lead = trailing == 0 ? 0 : 0xFF80U >> trailing;
  text += static_cast<char>(lead | code >> (6 * trailing));
  for (unsigned i = trailing; i-- > 0;) {
    text += static_cast<char>(0x80U | (code >> (6 * i) & 0x3FU));
  }
}

std::string to_utf8(std::string_view bytes, Encoding encoding, const Place& start) {
  std::string text;
  const auto require = [&](bool valid) {
    if (!valid) {
      refuse(place_after(text, start), "the text is not valid UTF-" +
                                           std::to_string(8 * encoding.unit_bytes) +
                                           "; save the file as UTF-8");
    }
  };
  const auto next_unit = [&] {
    require(bytes.size() >= encoding.unit_bytes);
    uint32_t unit = 0;
    for (size_t i = 0; i < encoding.unit_bytes; ++i) {
      const size_t index = encoding.big_endian ? i : encoding.unit_bytes - 1 - i;
      unit = unit << 8U | static_cast<uint8_t>(bytes[index]);
    }
    bytes.remove_prefix(encoding.unit_bytes);
    return unit;
  };
  while (!bytes.empty()) {
    uint32_t code = next_unit();
    if (code >= 0xD800 && code <= 0xDFFF) {
      const uint32_t low = next_unit();
      require(code < 0xDC00 && low >= 0xDC00 && low <= 0xDFFF);
      code = 0x10000 + ((code - 0xD800) << 10U) + (low - 0xDC00);
    }
    require(code <= 0x10FFFF);
    append_utf8(text, code);
  }
  return text;
}

std::string with_plain_newlines(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (!text.substr(i).starts_with("\r\n")) {
      plain += text[i] == '\r' ? '\n' : text[i];
    }
  }
  return plain.ends_with('\n') ? plain : plain + '\n';
}

}  // namespace

std::string read_text_file(const std::filesystem::path& file, const Place& place) {
  std::string bytes = read_bytes(file, place_in({place.source->name}));
  if (const Encoding encoding = detect_encoding(bytes); encoding.unit_bytes > 1) {
    bytes = to_utf8(bytes, encoding, place);
  }
  std::string_view body = bytes;
  while (body.starts_with("\xEF\xBB\xBF")) {
    body.remove_prefix(3);
  }
  std::string text = with_plain_newlines(body);
  // yaml-cpp takes these two for the end of its input, and would drop what follows.
  if (const size_t at = text.find_first_of("\0\x04"sv); at != std::string::npos) {
    refuse(place_after(text.substr(0, at), place),
           "the byte " + in_quotes(text.substr(at, 1)) + " is not text; is this the right file?");
  }
  return text;
}

}  // namespace plugbench
