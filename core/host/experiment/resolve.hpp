// Stacks layers of settings on the defaults, to give each key of one case its value.
#pragma once

#include "core/host/experiment/experiment.hpp"

namespace plugbench {

struct Resolved {
  pb::Options::Map values;  // by dotted key; an absent key has no value
  std::map<std::string, const ComponentInfo*> components;  // by kind
  std::map<std::string, Setting> pins;                     // by kind
  std::map<std::string, std::string> written_paths;        // as in Case

  // Null where neither the host nor one of these components has the key.
  [[nodiscard]] const OptionSchema* schema(const std::string& key) const;
  // Refuses a component that does not come from its pinned file.
  void check_pins() const;
  // Leaves `id` and `swept` empty.
  [[nodiscard]] Case to_case() const;
};

class Resolver {
 public:
  using DefaultThreads = std::function<int64_t(int64_t replicas)>;
  Resolver(std::span<const ComponentInfo> components, DefaultThreads default_threads,
           FileDefaults file_defaults = {});

  // `place` is the case's own, for what no layer gives.
  Resolved resolve(Layers layers, const Place& place);
  // What a setting means for this case, whether or not it won. None for null.
  [[nodiscard]] std::optional<Value> read(const Setting& setting, const OptionSchema& schema) const;
  // The component's own spelling of the name in a ".type" setting.
  [[nodiscard]] std::string type_name(const Setting& setting) const;

 private:
  void resolve_host_keys(Resolved& resolved, const Layers& layers, ptrdiff_t default_layers) const;

  Catalog catalog_;
  Layer host_defaults_;
  DefaultThreads default_threads_;
  FileDefaults file_defaults_;  // may be empty
};

}  // namespace plugbench
