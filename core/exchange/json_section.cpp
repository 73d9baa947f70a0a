#include "core/exchange/json_section.hpp"

#include <algorithm>
#include <set>

#include "core/experiment/suggestion.hpp"

namespace plugbench {
namespace {

using Json = nlohmann::json;

constexpr int deepest_nesting = 32;
// The parser's time grows as the square of a list's objects, and each unknown key becomes a line of
// the experiment file, which has a limit of its own.
constexpr int most_values = 1000;

// The library's words, less its name for the fault and its guess at the place.
std::string cause_of(const Json::exception& fault) {
  constexpr size_t longest_bytes = 200;
  const std::string text = fault.what();
  const size_t dash = text.find(" - ");
  return text.substr(dash != std::string::npos ? dash + 3 : text.find("] ") + 2, longest_bytes);
}

}  // namespace

Json parse_config(const std::string& text, const Place& file) {
  std::vector<std::set<std::string>> keys;  // of each open object
  int values = 0;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > deepest_nesting) {
      refuse(file, "the file is nested more than 32 deep");
    }
    const bool starts_value = event == Json::parse_event_t::value ||
                              event == Json::parse_event_t::object_start ||
                              event == Json::parse_event_t::array_start;
    if (starts_value && ++values > most_values) {
      refuse(
          file,
          "the file holds more than 1,000 values, the limit for a config; is this the right file?");
    }
    if (event == Json::parse_event_t::object_start) {
      keys.emplace_back();
    } else if (event == Json::parse_event_t::object_end) {
      keys.pop_back();
    } else if (event == Json::parse_event_t::key &&
               !keys.back().insert(parsed.get<std::string>()).second) {
      refuse(file, in_quotes(parsed.get<std::string>()) + " is given twice; remove one");
    }
    return true;
  };
  try {
    return Json::parse(text, check, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::parse_error& fault) {
    const std::string before = text.substr(0, std::min(fault.byte, text.size()) - 1);
    Place place = place_in({.name = file.source->name, .has_lines = true});
    place.line += static_cast<int>(std::ranges::count(before, '\n'));
    refuse(place, "not valid JSON: " + cause_of(fault));
  } catch (const Json::out_of_range& fault) {
    refuse(file, cause_of(fault));
  }
}

JsonSection::JsonSection(const Json& object, std::string path, Place file)
    : object_(&object), path_(std::move(path)), file_(std::move(file)) {
  if (!object.is_object()) {
    refuse(file_, (path_.empty() ? "the file" : in_quotes(path_)) +
                      " must be one object in braces, not a JSON " + object.type_name());
  }
}

std::string JsonSection::path_of(const std::string& key) const {
  return path_.empty() ? key : path_ + "." + key;
}

JsonSection JsonSection::section(const std::string& key) {
  static const Json empty = Json::object();
  asked_.push_back(key);
  return {has(key) ? object_->at(key) : empty, path_of(key), file_};
}

std::string JsonSection::text(const std::string& key, const std::string& fallback) {
  asked_.push_back(key);
  if (!has(key)) {
    return fallback;
  }
  const Json& value = object_->at(key);
  if (value.is_structured() || value.is_null()) {
    refuse(file_, in_quotes(path_of(key)) + " must be a name, a number or a boolean, not a JSON " +
                      value.type_name());
  }
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::vector<std::string> JsonSection::unread() const {
  std::vector<std::string> absent = asked_;
  std::erase_if(absent, [this](const std::string& key) { return has(key); });
  std::vector<std::string> sentences;
  for (auto item = object_->begin(); item != object_->end(); ++item) {
    if (std::ranges::find(asked_, item.key()) == asked_.end()) {
      sentences.push_back(in_quotes(path_of(item.key())) + ", an unknown key" +
                          (nearest(item.key(), absent) ? suggestion(item.key(), absent) : ""));
    }
  }
  return sentences;
}

}  // namespace plugbench
