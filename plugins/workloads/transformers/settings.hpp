// Typed values of a JSON object such as config.json. Each failure names the file and the key.
#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace transformers {

// A key that is null counts as absent, and so takes the fallback.
class Settings {
 public:
  explicit Settings(const std::filesystem::path& file);

  [[nodiscard]] bool has(const std::string& key) const;
  [[nodiscard]] bool is_null(const std::string& key) const;
  // Whether it is there and neither false, 0 nor empty.
  [[nodiscard]] bool is_set(const std::string& key) const;
  [[nodiscard]] bool flag(const std::string& key, bool fallback) const;
  [[nodiscard]] int64_t integer(const std::string& key) const;
  // At least 1.
  [[nodiscard]] int64_t size(const std::string& key, int64_t fallback) const;
  // Above 0.
  [[nodiscard]] double positive(const std::string& key, double fallback) const;
  [[nodiscard]] double positive(const std::string& key) const;
  // From 0 to below 1.
  [[nodiscard]] double rate(const std::string& key, double fallback) const;
  [[nodiscard]] std::string text(const std::string& key, const std::string& fallback) const;
  [[nodiscard]] std::vector<std::string> texts(const std::string& key) const;
  // A list of `count` numbers, or one that stands for them all.
  [[nodiscard]] std::vector<double> numbers(const std::string& key, size_t count,
                                            double fallback) const;
  [[nodiscard]] Settings section(const std::string& key) const;
  [[nodiscard]] std::vector<std::string> keys() const;

  // As in "config.json: 'n_head' is 5, " + fault.
  [[noreturn]] void refuse(const std::string& key, const std::string& fault) const;

 private:
  [[nodiscard]] const nlohmann::json* find(const std::string& key) const;

  std::string file_;
  std::string section_;  // with its dot
  std::shared_ptr<const nlohmann::json> object_;
};

}  // namespace transformers
