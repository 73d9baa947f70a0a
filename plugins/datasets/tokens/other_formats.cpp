#include "plugins/datasets/tokens/other_formats.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "core/base/text/characters.hpp"
#include "core/base/text/strings.hpp"

namespace tokens {
namespace {

using namespace std::string_view_literals;

constexpr const char* how_to_save =
    "save the token ids with numpy's ids.astype('uint16').tofile(path)";

struct Signature {
  std::string_view bytes;
  const char* name;
  const char* remedy;
};

// Two bytes would be one token, with which a real file may well begin.
constexpr std::array<Signature, 14> signatures{{
    {"\x93NUMPY", "a .npy file", how_to_save},
    {"\x1f\x8b\x08", "a gzip file", "unpack it"},
    {"\x28\xb5\x2f\xfd", "a zstd file", "unpack it"},
    {"\xfd\x37zXZ", "an xz file", "unpack it"},
    {"BZh91AY", "a bzip2 file", "unpack it"},
    {"PK\x03\x04", "a zip file, as .npz and .pt files are",
     "unpack it, or save the token ids with numpy's tofile"},
    {"\x80\x04\x95", "a pickle", how_to_save},
    {"\x80\x05\x95", "a pickle", how_to_save},
    {"PAR1", "a Parquet file", how_to_save},
    {"ARROW1", "an Arrow file", how_to_save},
    {"\x89HDF", "an HDF5 file", how_to_save},
    {"GGUF", "a GGUF model", "name a file of token ids"},
    {"MMIDIDX", "Megatron's index", "name the .bin file beside it"},
    {"version https://git-lfs", "a Git LFS pointer", "run 'git lfs pull'"},
}};

// The commonest tokens have low ids, whose high bytes are control characters, and others are seldom
// valid UTF-8. A legacy encoding shows only in a longer text, by being mostly ASCII.
bool is_plain_text(std::string_view start) {
  constexpr size_t least_bytes = 12;
  constexpr size_t least_legacy_bytes = 64;
  constexpr size_t longest_character = 4;
  const auto is_control = [](unsigned char byte) {
    return byte < '\t' || (byte > '\r' && byte < ' ');
  };
  if (start.size() < least_bytes || std::ranges::any_of(start, is_control)) {
    return false;
  }
  const auto ascii = std::ranges::count_if(start, [](unsigned char byte) { return byte < 0x80; });
  if (start.size() >= least_legacy_bytes && ascii * 10 > std::ssize(start) * 8) {
    return true;
  }
  // The last character of a long file's start may have been cut.
  const size_t spared = start.size() >= least_legacy_bytes ? longest_character - 1 : 0;
  for (size_t bytes = 0; start.size() > spared; start.remove_prefix(bytes)) {
    bytes = characters::first_of(start).bytes;
    if (bytes == 0) {
      return false;
    }
  }
  return true;
}

// Without its byte order mark, it is the same as a file with a token for each character.
bool is_utf16_text(std::string_view start) {
  return (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) &&
         std::ranges::count(start, '\0') * 4 > std::ssize(start);
}

// The upper half of a wider id is 0, or a little more for a vocabulary of up to 2^18.
bool has_wider_ids(std::string_view start) {
  constexpr size_t least_ids = 8;
  constexpr uint16_t largest_upper_half = 3;
  std::vector<std::array<uint16_t, 2>> ids(start.size() / 4);
  if (ids.size() < least_ids) {
    return false;
  }
  std::memcpy(ids.data(), start.data(), ids.size() * 4);
  const auto count_above = [&](size_t half, uint16_t bound) {
    return std::ranges::count_if(ids, [=](const auto& id) { return id[half] > bound; });
  };
  return count_above(1, 0) == 0 ? count_above(0, 0) * 4 > std::ssize(ids)
                                : count_above(1, largest_upper_half) == 0 &&
                                      count_above(0, largest_upper_half) * 2 > std::ssize(ids);
}

}  // namespace

std::string other_format(std::string_view start) {
  for (const Signature& signature : signatures) {
    if (start.starts_with(signature.bytes)) {
      return std::string("it is ") + signature.name + ", not a file of tokens; " + signature.remedy;
    }
  }
  if (start.size() > 4 && start.substr(4).starts_with("\0\0\0\0{\""sv)) {
    return "it is a safetensors file; use the dataset 'tensors' for it";
  }
  if (is_plain_text(start) || is_utf16_text(start)) {
    const std::string lower = plugbench::lower_case(start);
    return lower.find("<html") != std::string::npos ||
                   lower.find("<!doctype html") != std::string::npos
               ? "it is an HTML page, as a failed download leaves; download the file itself"
               : std::string("it is text, not a file of tokens; tokenize it, and ") + how_to_save;
  }
  if (has_wider_ids(start)) {
    return std::string(
               "every other uint16 in it is 0 or nearly so, so it holds uint32 or int64 "
               "with no header; ") +
           how_to_save +
           ", or for ids over 65535 write llm.c's header (20240801, 7, count) and uint32";
  }
  return "";
}

}  // namespace tokens
