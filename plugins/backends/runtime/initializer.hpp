// The initial value of each element of a weight.
#pragma once

#include <plugbench/context.hpp>
#include <plugbench/graph.hpp>
#include <plugbench/random.hpp>

#include "plugins/backends/graph/graph.hpp"

namespace engine {

class Initializer {
 public:
  Initializer(pb::Init init, uint64_t seed, std::string_view weight_name);
  [[nodiscard]] float operator()(int64_t logical_index) const;
  // `count` of them from `first` on, on all of the context's threads.
  void fill(const PbContext& context, int64_t first, int64_t count, float* values) const;

 private:
  pb::Init init_;
  pb::Random random_;
  const std::vector<float>& quantiles_;
};

// What a weight starts from: its source, its values or its `init`.
WeightSource initial_source(const Weight& weight, const PbContext& context);

}  // namespace engine
