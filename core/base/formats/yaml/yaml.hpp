// YAML as a tree whose every part knows where it was written. Aliases share their nodes, and the
// limits on size and depth hold however the text is written.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/base/text/refusal.hpp"

namespace plugbench {

struct Node;
using NodePointer = std::shared_ptr<const Node>;

struct Entry {
  std::string key;
  Place place;  // of the key
  NodePointer value;
};

struct Node {
  enum class Kind { scalar, list, map };

  Kind kind = Kind::scalar;
  Place place;
  // A scalar stays text until a schema says what it is, so `no` is a good name and `010` is ten.
  std::string text;
  bool quoted = false;
  bool verbatim = false;  // as a path it is final: a shell has expanded it, so `${` is just text
  std::vector<NodePointer> items;
  std::vector<Entry> entries;  // with `<<` merged in, and no key twice

  // What this node would come to with its aliases written out.
  int64_t node_count = 1;
  int64_t text_bytes = 0;
  int depth = 0;

  [[nodiscard]] bool is_scalar() const { return kind == Kind::scalar; }
  [[nodiscard]] bool is_list() const { return kind == Kind::list; }
  [[nodiscard]] bool is_map() const { return kind == Kind::map; }
  // Nothing was written, as in `seed:`.
  [[nodiscard]] bool is_blank() const { return is_scalar() && !quoted && text.empty(); }
  [[nodiscard]] bool is_null() const {
    return !quoted && (text == "null" || text == "Null" || text == "NULL" || text == "~");
  }

  // For a message that says what was found, with what a reader would not see in it.
  [[nodiscard]] std::string description() const;
};

// One document, or a blank node where there is none.
NodePointer parse_yaml(const std::string& text, const Place& start);

// One value, as on a command line. It is YAML where it opens with a bracket, a brace or a quote,
// and otherwise a scalar just as it stands, so that a path may hold `#` or `: `.
NodePointer parse_value(const std::string& text, const Place& place);

// Checks of the keys and values in a YAML tree, with refusals that say what was found instead.
// Refuses a key that has run into its value, or that has a character which no key has.
void check_key(const Entry& entry);

// A blank node passes. `what` is the subject of the refusal.
void require_map(const Node& node, const std::string& what);

// Refuses what is empty or no scalar.
std::string required_text(const Entry& entry);

// For a `key=` on the command line.
[[noreturn]] void refuse_blank_assignment(const Entry& entry);

// A scalar as it was written, or a list of such, as in "[a,b]".
std::string as_typed(const Node& node);

}  // namespace plugbench
