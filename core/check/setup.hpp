// Decides what a component is checked with, from the option schemas and --set alone.
#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/check/finding.hpp"
#include "core/experiment/resolve.hpp"
#include "core/worker/job.hpp"

namespace plugbench::check {

// One that loads this component and no other.
Job lone_job(const ComponentInfo& component, const ComponentChoice& choice);

class Setup {
 public:
  // `components` starts with the `own_count` of the file under test. Throws Refusal for a setting
  // that none of those, nor a model's dataset or optimizer, takes.
  Setup(std::vector<ComponentInfo> components, size_t own_count,
        const std::vector<std::string>& settings);

  [[nodiscard]] std::span<const ComponentInfo> own() const {
    return std::span(components_).first(own_count_);
  }
  // The check of its option schemas and its `defaults`.
  [[nodiscard]] Finding check_options(const ComponentInfo& component) const;
  // Or the reason that there is none, such as a required option.
  [[nodiscard]] std::variant<Job, std::string> job_for(const ComponentInfo& component) const;

 private:
  // A component and those that it runs with, by kind.
  using Cast = std::map<std::string, ComponentInfo>;

  // Resolves with no option required and no path expanded, so that only mistakes are refused.
  [[nodiscard]] Cast cast_of(const ComponentInfo& model, const Layer& settings) const;
  [[nodiscard]] Cast cast_or_alone(const ComponentInfo& component) const;
  [[nodiscard]] Job model_job(const ComponentInfo& model) const;

  std::vector<ComponentInfo> components_;
  size_t own_count_;
  Layer settings_;
};

}  // namespace plugbench::check
