#include "plugins/workloads/onnx/operators/taps.hpp"

#include <algorithm>
#include <numeric>
#include <span>

#include "plugins/workloads/onnx/operators/operands.hpp"

namespace onnx_model {

Taps::Taps(Builder& builder, int64_t results, int64_t most_each) {
  builder.count_constants(pb::element_count({results, most_each}));
}

void Taps::add(int64_t index, double weight) {
  // Taps beyond an edge all fall on the same place.
  if (indices_.size() > starts_.back() && indices_.back() == index) {
    weights_.back() += weight;
  } else if (weight != 0) {
    indices_.push_back(index);
    weights_.push_back(weight);
  }
}

void Taps::normalize() {
  const std::span own = std::span(weights_).subspan(starts_.back());
  const double total = std::accumulate(own.begin(), own.end(), 0.0);
  for (double& weight : own) {
    weight /= total;
  }
}

Value Taps::applied(const Value& x, int64_t axis) const {
  const size_t results = starts_.size() - 1;
  size_t taps = 1;
  for (size_t i = 0; i < results; ++i) {
    taps = std::max(taps, starts_[i + 1] - starts_[i]);
  }
  Shape indices(results * taps);
  std::vector<double> weights(indices.size());
  for (size_t i = 0; i < results; ++i) {
    for (size_t at = starts_[i], to = i * taps; at < starts_[i + 1]; ++at, ++to) {
      indices[to] = indices_[at];
      weights[to] = weights_[at];
    }
  }
  if (taps == 1 && std::ranges::all_of(weights, [](double weight) { return weight == 1; })) {
    const bool keeps_all =
        std::ssize(indices) == x.shape[axis] && indices == axis_range(0, x.shape[axis]);
    return keeps_all
               ? x
               : x.builder->op("gather", {x, x.builder->integers(indices)}, pb::Spec().axis(axis));
  }
  pb::Spec spec = pb::Spec().axis(axis).set("taps", taps);
  spec.set("indices", std::move(indices)).set("weights", std::move(weights));
  return x.builder->op("resample", {cast(x, Kind::real)}, spec);
}

}  // namespace onnx_model
