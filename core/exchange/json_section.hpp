// One object of another tool's JSON config. It keeps track of the keys that were read, so that
// none is dropped unmentioned.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "core/experiment/node.hpp"

namespace plugbench {

// Takes comments. Throws Refusal, also for a key that is given twice.
nlohmann::json parse_config(const std::string& text, const Place& file);

class JsonSection {
 public:
  // `path` is dotted, and empty for the whole file. `object` must outlive this.
  JsonSection(const nlohmann::json& object, std::string path, Place file);

  [[nodiscard]] bool has(const std::string& key) const { return object_->contains(key); }
  // As in "network.n_neurons".
  [[nodiscard]] std::string path_of(const std::string& key) const;

  // An empty one where the key is absent.
  JsonSection section(const std::string& key);
  // A string, number or boolean, as text.
  std::string text(const std::string& key, const std::string& fallback);

  // A sentence for each key that nothing has asked for.
  [[nodiscard]] std::vector<std::string> unread() const;

 private:
  const nlohmann::json* object_;
  std::string path_;
  Place file_;
  std::vector<std::string> asked_;
};

}  // namespace plugbench
