// libtorch's counterpart of the optimizer that an experiment names. What has none is refused: a
// rate that was measured with another rule would not be the rate that was asked for.
#pragma once

#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/sgd.h>

#include <memory>
#include <plugbench/options.hpp>
#include <set>

namespace on_torch {

class Optimizer {
 public:
  Optimizer(std::string name, pb::Options options)
      : name_(std::move(name)), options_(std::move(options)) {
    const std::map<std::string, std::set<std::string>> known{
        {"sgd", {"learning_rate", "momentum", "nesterov", "weight_decay"}},
        {"adam", {"learning_rate", "beta1", "beta2", "epsilon", "weight_decay", "decoupled"}}};
    if (known.count(name_) == 0) {
      throw pb::Unsupported("libtorch has no counterpart of the optimizer '" + name_ +
                            "'; use sgd or adam");
    }
    for (const auto& option : options_.all()) {
      if (known.at(name_).count(option.first) == 0) {
        throw pb::Unsupported("libtorch's " + name_ + " has no option '" + option.first + "'");
      }
    }
  }

  // Only tensors of rank 2 and above decay, so the others get an optimizer of their own.
  void attach(const std::vector<torch::Tensor>& parameters) {
    std::vector<torch::Tensor> decayed;
    std::vector<torch::Tensor> others;
    for (const torch::Tensor& parameter : parameters) {
      (parameter.dim() >= 2 ? decayed : others).push_back(parameter);
    }
    parts_.push_back(make(decayed, options_.real("weight_decay")));
    parts_.push_back(make(others, 0));
  }

  void step(double rate_factor) {
    for (const auto& part : parts_) {
      part->param_groups()[0].options().set_lr(options_.real("learning_rate") * rate_factor);
      part->step();
    }
  }

 private:
  using Part = std::unique_ptr<torch::optim::Optimizer>;

  [[nodiscard]] Part make(const std::vector<torch::Tensor>& parameters, double decay) const {
    if (name_ == "adam") {
      return options_.boolean("decoupled")
                 ? make_adam<torch::optim::AdamW, torch::optim::AdamWOptions>(parameters, decay)
                 : make_adam<torch::optim::Adam, torch::optim::AdamOptions>(parameters, decay);
    }
    const auto settings = torch::optim::SGDOptions(options_.real("learning_rate"))
                              .momentum(options_.real("momentum"))
                              .nesterov(options_.boolean("nesterov"))
                              .weight_decay(decay);
    return std::make_unique<torch::optim::SGD>(parameters, settings);
  }

  template <class Adam, class Settings>
  [[nodiscard]] Part make_adam(const std::vector<torch::Tensor>& parameters, double decay) const {
    const auto settings = Settings(options_.real("learning_rate"))
                              .betas({options_.real("beta1"), options_.real("beta2")})
                              .eps(options_.real("epsilon"))
                              .weight_decay(decay);
    return std::make_unique<Adam>(parameters, settings);
  }

  std::string name_;
  pb::Options options_;
  std::vector<Part> parts_;
};

}  // namespace on_torch
