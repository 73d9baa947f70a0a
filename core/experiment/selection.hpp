// `--only`: keeps the cases that match every key given, and for each key any of its values.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/experiment/resolve.hpp"

namespace plugbench {

class Selection {
 public:
  explicit Selection(const std::vector<std::string>& arguments);

  // Also notes what the case has, for check_something_matched.
  bool keeps(const std::string& id, const std::optional<std::string>& label,
             const Resolved& resolved, const Resolver& resolver);

  // Refuses an argument that no case matched, and arguments that no case matched together.
  void check_something_matched() const;

 private:
  struct Condition {
    Entry written;
    Layer settings;  // empty for `id` and `label`
    bool matched = false;
    std::set<std::string> seen;  // the values that cases have instead
  };

  std::map<std::string, std::vector<Condition>> conditions_;  // by key
  std::set<std::string> option_keys_;
  bool kept_any_ = false;
};

}  // namespace plugbench
