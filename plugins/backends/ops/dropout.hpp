// Dropout.
#pragma once

#include <plugbench/random.hpp>

#include "plugins/backends/graph/definition.hpp"

namespace engine {

// The op "dropout" keeps the element of row-major index i, times 1 / (1 - rate), where
// random.fork(step).uniform(first_index + i) >= rate. It is its own backward pass. x and y are
// dense, in the compute type and one layout, and may be at one address.
struct Dropout {
  float rate;
  pb::Random random;
  int64_t first_index;
  Tensor x, y;

  static Dropout of(const Call& call);
};

// The attributes of a layer that drops values of this shape, at the rate that the plugin gives as
// `name`. There are none for a rate of 0.
Attributes read_dropout(Definition& definition, const std::string& name, double usual_rate,
                        const Shape& shape);
Attributes without_dropout(const Attributes& attributes);
pb::Random dropout_random(const Attributes& attributes);
// By what read_dropout gave.
Value dropout(Builder& builder, Value x, const Attributes& attributes);

}  // namespace engine
