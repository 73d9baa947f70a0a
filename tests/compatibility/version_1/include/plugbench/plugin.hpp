// Lists a plugin's components and exports its entry:
//
//   PB_PLUGIN("my-plugin", "1.0", pb::network<describe>("my_net", "what it is").option(...))
#pragma once

#include <plugbench/abi/plugin.h>

#include <plugbench/schema.hpp>
#include <plugbench/tensor.hpp>
#include <string_view>
#include <utility>
#include <vector>

namespace pb {

// Made by pb::network, pb::model, pb::dataset and pb::optimizer. Keeps the pointers it is given.
class Component {
 public:
  Component(const char* kind, const char* name, const char* summary) {
    raw_.size = PB_COMPONENT_SIZE;
    raw_.kind = kind;
    raw_.name = name;
    raw_.summary = summary;
  }

  Component& option(const Option& declared) {
    options_.push_back(declared);
    return *this;
  }
  // A YAML map of experiment keys; see PbComponent.
  Component& defaults(const char* yaml) {
    raw_.defaults = yaml;
    return *this;
  }
  // What a model gets from a dataset that can take any shape. The shape has no batch.
  Component& usual_input(Shape shape, int64_t classes = 0) {
    usual_shape_ = std::move(shape);
    raw_.usual_classes = classes;
    return *this;
  }
  // Replaces any table of the same id.
  Component& offers(PbInterface offered) {
    for (PbInterface& existing : interfaces_) {
      if (std::string_view(existing.id) == offered.id) {
        existing = offered;
        return *this;
      }
    }
    interfaces_.push_back(offered);
    return *this;
  }

  // Valid while this object stays where it is.
  const PbComponent* publish() {
    published_options_.clear();
    for (Option& declared : options_) {
      published_options_.push_back(declared.publish());
    }
    raw_.option_count = static_cast<int64_t>(options_.size());
    raw_.options = published_options_.data();
    raw_.interface_count = static_cast<int64_t>(interfaces_.size());
    raw_.interfaces = interfaces_.data();
    raw_.usual_rank = static_cast<int64_t>(usual_shape_.size());
    raw_.usual_shape = usual_shape_.data();
    return &raw_;
  }

 private:
  PbComponent raw_{};
  std::vector<Option> options_;
  std::vector<const PbOption*> published_options_;
  std::vector<PbInterface> interfaces_;
  Shape usual_shape_;
};

class Plugin {
 public:
  Plugin(const char* name, const char* version, std::vector<Component> components)
      : components_(std::move(components)) {
    for (Component& component : components_) {
      published_.push_back(component.publish());
    }
    const auto count = static_cast<int64_t>(published_.size());
    raw_ = {PB_PLUGIN_SIZE, PB_ABI_VERSION, name, version, count, published_.data()};
  }
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;

  [[nodiscard]] const PbPlugin* get() const { return &raw_; }

 private:
  std::vector<Component> components_;
  std::vector<const PbComponent*> published_;
  PbPlugin raw_{};
};

}  // namespace pb

#define PB_PLUGIN(name, version, ...)                               \
  extern "C" const PbPlugin* plugbench_plugin(void) {               \
    try {                                                           \
      static const pb::Plugin plugin(name, version, {__VA_ARGS__}); \
      return plugin.get();                                          \
    } catch (...) {                                                 \
      return nullptr;                                               \
    }                                                               \
  }
