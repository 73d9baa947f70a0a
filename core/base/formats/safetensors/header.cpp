#include "core/base/formats/safetensors/header.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <vector>

namespace safetensors {
namespace {

using Json = nlohmann::json;
using Entries = std::map<std::string, Entry>;

constexpr std::string_view metadata_key = "__metadata__";

struct NamedType {
  std::string_view name;
  PbType type;
};
constexpr std::array<NamedType, 13> types{{{"F32", pb::float32},
                                           {"F16", pb::float16},
                                           {"BF16", pb::bfloat16},
                                           {"F64", pb::float64},
                                           {"I8", pb::type_of<int8_t>()},
                                           {"I16", pb::type_of<int16_t>()},
                                           {"I32", pb::int32},
                                           {"I64", pb::int64},
                                           {"U8", pb::uint8},
                                           {"U16", pb::type_of<uint16_t>()},
                                           {"U32", pb::type_of<uint32_t>()},
                                           {"U64", pb::type_of<uint64_t>()},
                                           {"BOOL", pb::uint8}}};

[[noreturn]] void refuse(const std::string& tensor, const std::string& fault) {
  throw pb::Error("tensor '" + tensor + "' " + fault);
}

PbType parse_type(const std::string& name, const Json& description) {
  const auto found = description.find("dtype");
  if (found == description.end() || !found->is_string()) {
    refuse(name, "has no 'dtype'");
  }
  const auto& text = found->get_ref<const std::string&>();
  const auto known = std::ranges::find(types, text, &NamedType::name);
  if (known == types.end()) {
    refuse(name, "is of type '" + text + "', which is not supported; save it as F32");
  }
  return known->type;
}

std::vector<int64_t> parse_counts(const std::string& name, const Json& description,
                                  const std::string& key) {
  const auto found = description.find(key);
  if (found == description.end() || !found->is_array()) {
    refuse(name, "has no list '" + key + "'");
  }
  std::vector<int64_t> counts;
  for (const Json& item : *found) {
    if (!item.is_number_unsigned() || item.get<uint64_t>() > uint64_t{INT64_MAX}) {
      refuse(name, "has something in '" + key + "' that is not a whole number from 0 to 2^63 - 1");
    }
    counts.push_back(item.get<int64_t>());
  }
  return counts;
}

uint64_t stored_bytes(const Entry& entry) {
  // Lengths of 0 are left out of the product, so that every part of an accepted shape can be
  // counted.
  int64_t bytes = pb::size_of(entry.type);
  for (const int64_t length : entry.shape) {
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(length, 1), &bytes) || bytes > int64_t{1}
                                                                                           << 52) {
      refuse(entry.name, "has the shape " + pb::to_string(entry.shape) + ", which is too large");
    }
  }
  return std::ranges::count(entry.shape, 0) == 0 ? static_cast<uint64_t>(bytes) : 0;
}

// The offset that it gives is from the start of the data.
Entry parse_entry(const std::string& name, const Json& description, uint64_t data_bytes) {
  Entry entry{parse_type(name, description), parse_counts(name, description, "shape"), 0, name};
  const std::vector<int64_t> range = parse_counts(name, description, "data_offsets");
  if (range.size() != 2 || range[0] > range[1]) {
    refuse(name, "has the offsets " + pb::to_string(range) + ", which are not a start and an end");
  }
  entry.offset = static_cast<uint64_t>(range[0]);
  const auto end = static_cast<uint64_t>(range[1]);
  if (end > data_bytes) {
    refuse(name, "ends at byte " + std::to_string(end) + ", past the end of the " +
                     std::to_string(data_bytes) + " bytes of data; the file may be truncated");
  }
  if (const uint64_t needed = stored_bytes(entry); end - entry.offset != needed) {
    refuse(name, "has " + std::to_string(end - entry.offset) + " bytes, but " +
                     pb::to_string(entry.shape) + " of " + pb::to_string(entry.type) + " needs " +
                     std::to_string(needed));
  }
  return entry;
}

void refuse_overlaps(const Entries& entries) {
  std::map<uint64_t, const Entry*> by_offset;
  const auto refuse_pair = [](const Entry& first, const Entry& second) {
    refuse(second.name, "overlaps tensor '" + first.name + "'");
  };
  for (const auto& [name, entry] : entries) {
    if (stored_bytes(entry) > 0 && !by_offset.emplace(entry.offset, &entry).second) {
      refuse_pair(*by_offset[entry.offset], entry);
    }
  }
  const Entry* previous = nullptr;
  for (const auto& [offset, entry] : by_offset) {
    if (previous != nullptr && previous->offset + stored_bytes(*previous) > offset) {
      refuse_pair(*previous, *entry);
    }
    previous = entry;
  }
}

// Takes each tensor as the parser finishes it: a parsed tree would hide a name that is given twice.
Entries parse_entries(std::string_view text, uint64_t data_bytes) {
  using Event = Json::parse_event_t;
  constexpr int tensor_depth = 1;
  constexpr int count_depth = 3;
  // The parser looks through all of a list whenever an object in it ends.
  constexpr int most_events = 1000;
  Entries entries;
  std::string name;
  int events = 0;  // in this tensor
  const auto take = [&](int depth, Event event, const Json& parsed) {
    const bool is_object = event == Event::object_start || event == Event::object_end;
    if (depth == 0 && !is_object) {
      throw pb::Error("the header is not a JSON object");
    }
    if (depth > count_depth) {
      refuse(name, "is nested too deeply");
    }
    events = depth > tensor_depth && name != metadata_key ? events + 1 : 0;
    if (events > most_events) {
      refuse(name, "has a description that is too long to be a type, a shape and two offsets");
    }
    if (depth != tensor_depth || event == Event::object_start) {
      return true;
    }
    if (event == Event::key) {
      name = parsed.get<std::string>();
      return name != metadata_key;
    }
    if (name == metadata_key) {
      return false;
    }
    if (!is_object) {
      refuse(name, "is not described by a JSON object");
    }
    if (!entries.emplace(name, parse_entry(name, parsed, data_bytes)).second) {
      refuse(name, "is listed twice");
    }
    return false;
  };
  // The parser's own messages quote the file, whose bytes may not be text.
  try {
    std::ignore = Json::parse(text, take);
  } catch (const Json::parse_error& error) {
    throw pb::Error("the header is not valid JSON, at its byte " + std::to_string(error.byte));
  } catch (const Json::out_of_range&) {
    refuse(name, "has a number that is too large");
  }
  return entries;
}

}  // namespace

Entries parse_header(std::string_view text, uint64_t data_bytes) {
  Entries entries = parse_entries(text, data_bytes);
  refuse_overlaps(entries);
  for (auto& [name, entry] : entries) {
    entry.offset += length_bytes + text.size();
  }
  return entries;
}

}  // namespace safetensors
