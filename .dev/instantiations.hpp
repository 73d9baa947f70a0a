// Ends a header that Clang precompiles, which then holds the templates that these calls reach.
#pragma once

#include <format>
#include <string>

namespace precompiled {

inline std::string instantiate_format() {
  return std::format("{}{}{}", 1, 1.0, std::string());
}

#ifdef NLOHMANN_JSON_VERSION_MAJOR
inline std::string instantiate_json(const std::string& text) {
#ifdef DOCTEST_VERSION
  using Json = nlohmann::json;
#else
  using Json = nlohmann::ordered_json;
#endif
  Json value = Json::parse(text);
  value[text] = {{"", text}, {"", 1}, {"", 1.0}, {"", true}};
  value.push_back(value.at(0).at("").get<double>());
  return value == value.at(text) ? value.get<std::string>() : value.dump();
}
#endif

}  // namespace precompiled
