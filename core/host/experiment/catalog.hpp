// The components that an experiment may name, and the defaults that each brings.
#pragma once

#include <map>

#include "core/host/experiment/layer.hpp"

namespace plugbench {

// A model, dataset, optimizer or device that no plugin offers. A broken plugin file may be why.
struct UnknownComponent : Refusal {
  using Refusal::Refusal;
};

// The experiment keys that a component sets.
struct Defaults {
  // What a model adds where one of its choice options has one value.
  struct Branch {
    std::string key;  // as in "model.activation"
    std::string choice;
    Layer settings;
  };

  Layer always;
  std::vector<Branch> branches;  // later ones win
};

class Catalog {
 public:
  explicit Catalog(std::span<const ComponentInfo> components) : components_(components) {}

  // Null where there is none. Letter case counts only to choose between two names.
  [[nodiscard]] const ComponentInfo* find(const std::string& kind, const std::string& name) const;
  // Throws UnknownComponent.
  [[nodiscard]] const ComponentInfo& require(const std::string& kind, const Node& name) const;
  // Read on first use, so that one plugin's broken defaults stop only the experiments that name it.
  const Defaults& defaults(const ComponentInfo& component);
  // The one spelling of a device, as in "cuda:1" for "GPU:01".
  [[nodiscard]] std::string device(const Node& node) const;

 private:
  [[nodiscard]] std::vector<std::string> names(const std::string& kind,
                                               std::vector<std::string> first = {}) const;

  std::span<const ComponentInfo> components_;
  std::map<const ComponentInfo*, Defaults> defaults_;
};

// Refuses a key that a model's defaults cannot have.
void add_model_default(Layer& layer, const Entry& entry);

// Where a refusal points when a plugin's own default is at fault.
Place place_of_defaults(const ComponentInfo& component);

}  // namespace plugbench
