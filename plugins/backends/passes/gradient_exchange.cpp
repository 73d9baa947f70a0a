#include "plugins/backends/passes/gradient_exchange.hpp"

namespace engine {

bool Bucket::adjoins(const Tensor& gradient) const {
  return !first_ || gradient.buffer + 1 == first_.buffer || gradient.buffer == last_.buffer + 1;
}

void Bucket::add(WeightId id, const Tensor& gradient) {
  weights_.push_back(id);
  first_ = !first_ || gradient.buffer < first_.buffer ? gradient : first_;
  last_ = !last_ || gradient.buffer > last_.buffer ? gradient : last_;
  bytes_ += aligned(gradient.bytes());
}

bool Bucket::full() const {
  constexpr uint64_t least_bytes = uint64_t{4} << 20U;
  return bytes_ >= least_bytes;
}

Step Bucket::begin_average(const std::string& layer) const {
  const auto count = static_cast<int64_t>(bytes_ / sizeof(float));
  const auto run = [replicas = replicas_, first = first_, count](const Frame& frame) {
    pb::call(replicas->begin_average, replicas->self, frame.at<float>(first), count);
  };
  return {layer, Pass::exchange, Kernel{"begin to average over the replicas", run}};
}

Step Bucket::end_average(const std::string& layer) const {
  const auto run = [replicas = replicas_](const Frame& /*frame*/) {
    pb::call(replicas->end_average, replicas->self);
  };
  return {layer, Pass::exchange, Kernel{"wait for the average", run}};
}

}  // namespace engine
