#include "plugins/workloads/transformers/settings.hpp"

#include <algorithm>
#include <fstream>
#include <plugbench/error.hpp>

#include "core/base/formats/json_tree.hpp"
#include "core/base/text/printable.hpp"

namespace transformers {
namespace {

// What users have in place of the JSON that the library reads.
std::string advice_on(const std::filesystem::path& file) {
  std::string start(16, '\0');
  std::ifstream(file).read(start.data(), std::ssize(start));
  if (start.starts_with("version https:")) {
    return "; it is a Git LFS pointer, so run 'git lfs pull'";
  }
  const bool is_utf16 = start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff");
  return is_utf16 ? "; it is in UTF-16, so save it as UTF-8" : "";
}

}  // namespace

Settings::Settings(const std::filesystem::path& file) : file_(file) {
  try {
    object_ = std::make_shared<const nlohmann::json>(plugbench::read_json_file(file));
  } catch (const std::runtime_error& error) {
    throw pb::Error(file_ + ": " + error.what() + advice_on(file));
  }
  if (!object_->is_object()) {
    throw pb::Error(file_ + ": is not a JSON object of keys and their values");
  }
}

const nlohmann::json* Settings::find(const std::string& key) const {
  const auto found = object_->find(key);
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

bool Settings::has(const std::string& key) const {
  return find(key) != nullptr;
}

bool Settings::is_null(const std::string& key) const {
  return object_->contains(key) && !has(key);
}

bool Settings::is_set(const std::string& key) const {
  const nlohmann::json* value = find(key);
  if (value == nullptr || value->is_boolean()) {
    return flag(key, false);
  }
  return value->is_number() ? value->get<double>() != 0 : !value->empty();
}

bool Settings::flag(const std::string& key, bool fallback) const {
  const nlohmann::json* value = find(key);
  if (value != nullptr && !value->is_boolean()) {
    refuse(key, "but must be true or false");
  }
  return value != nullptr ? value->get<bool>() : fallback;
}

int64_t Settings::integer(const std::string& key) const {
  constexpr double limit = 1e15;
  const nlohmann::json* value = find(key);
  if (value == nullptr || !value->is_number_integer() || std::abs(value->get<double>()) > limit) {
    refuse(key, "but must be a whole number of at most 15 digits");
  }
  return value->get<int64_t>();
}

int64_t Settings::size(const std::string& key, int64_t fallback) const {
  const int64_t value = has(key) ? integer(key) : fallback;
  if (value < 1) {
    refuse(key, "but must be at least 1");
  }
  return value;
}

double Settings::positive(const std::string& key, double fallback) const {
  return has(key) ? positive(key) : fallback;
}

double Settings::positive(const std::string& key) const {
  const nlohmann::json* value = find(key);
  if (value == nullptr || !value->is_number() || value->get<double>() <= 0) {
    refuse(key, "but must be a number above 0");
  }
  return value->get<double>();
}

double Settings::rate(const std::string& key, double fallback) const {
  const nlohmann::json* value = find(key);
  if (value == nullptr) {
    return fallback;
  }
  if (!value->is_number() || value->get<double>() < 0 || value->get<double>() >= 1) {
    refuse(key, "but must be a number from 0 to below 1");
  }
  return value->get<double>();
}

std::string Settings::text(const std::string& key, const std::string& fallback) const {
  const nlohmann::json* value = find(key);
  if (value != nullptr && !value->is_string()) {
    refuse(key, "but must be text");
  }
  return value != nullptr ? value->get<std::string>() : fallback;
}

std::vector<std::string> Settings::texts(const std::string& key) const {
  const nlohmann::json* list = find(key);
  if (list == nullptr) {
    return {};
  }
  if (!list->is_array() ||
      !std::all_of(list->begin(), list->end(), [](const auto& item) { return item.is_string(); })) {
    refuse(key, "but must be a list of names");
  }
  return list->get<std::vector<std::string>>();
}

std::vector<double> Settings::numbers(const std::string& key, size_t count, double fallback) const {
  const nlohmann::json* list = find(key);
  if (list == nullptr || list->is_number()) {
    std::vector<double> same(count, list != nullptr ? list->get<double>() : fallback);
    return same;
  }
  if (!list->is_array() || list->size() != count ||
      !std::all_of(list->begin(), list->end(), [](const auto& item) { return item.is_number(); })) {
    refuse(key, "but must be one number or a list of " + std::to_string(count));
  }
  return list->get<std::vector<double>>();
}

Settings Settings::section(const std::string& key) const {
  const nlohmann::json* value = find(key);
  if (value != nullptr && !value->is_object()) {
    refuse(key, "but must be an object");
  }
  Settings inner = *this;
  inner.section_ += key + ".";
  inner.object_ = value != nullptr ? std::shared_ptr<const nlohmann::json>(object_, value)
                                   : std::make_shared<const nlohmann::json>();
  return inner;
}

std::vector<std::string> Settings::keys() const {
  std::vector<std::string> names;
  for (auto item = object_->begin(); item != object_->end(); ++item) {
    names.push_back(item.key());
  }
  return names;
}

void Settings::refuse(const std::string& key, const std::string& fault) const {
  const nlohmann::json* value = find(key);
  std::string shown = "missing";
  if (value != nullptr && value->is_string()) {
    shown = plugbench::in_quotes(value->get<std::string>());
  } else if (value != nullptr) {
    shown = value->is_primitive() ? value->dump() : "given";
  }
  throw pb::Error(file_ + ": " + plugbench::in_quotes(section_ + key) + " is " + shown + ", " +
                  fault);
}

}  // namespace transformers
