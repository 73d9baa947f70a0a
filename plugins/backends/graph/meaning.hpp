// What an op means: one element of a result in fp64, and how far rounding may move it. The
// reference device computes every element this way, and verification a few.
#pragma once

#include <plugbench/abi/context.h>

#include <deque>
#include <functional>
#include <map>

#include "plugins/backends/graph/estimate.hpp"
#include "plugins/backends/graph/graph.hpp"

namespace engine {

// An input's elements, by row-major index. One that is absent gives 0.
class Operand {
 public:
  using Read = std::function<Estimate(int64_t index)>;

  Operand() = default;
  Operand(Shape lengths, Read read) : shape(std::move(lengths)), read_(std::move(read)) {}
  Operand(Shape lengths, std::vector<double> values)
      : shape(std::move(lengths)), values_(std::move(values)) {}

  explicit operator bool() const { return read_ != nullptr || !values_.empty(); }
  Estimate operator[](int64_t index) const {
    return !values_.empty() ? Estimate{values_[index]} : (read_ ? read_(index) : Estimate{});
  }
  // All elements with this index on axis 1, in row-major order. They are read only once.
  [[nodiscard]] const std::vector<Estimate>& channel(int64_t index) const;
  [[nodiscard]] Extent extent() const { return Tensor{shape}.extent(); }

  Shape shape;
  // For a planar uint8 operand of a kernel: all of it, in the host's memory.
  std::function<const uint8_t*()> bytes;

 private:
  Read read_;
  std::vector<double> values_;
  mutable std::map<int64_t, std::vector<Estimate>> channels_;
};

struct Operands {
  Attributes attributes;
  std::vector<Operand> inputs;
  std::vector<ValueType> results;
  Precision precision;
  PbStepState state;
};

// It may refer to the operands that it was made for.
using Meaning = std::function<Estimate(size_t result, int64_t index)>;

// The value that a kernel picked, and the best that it could have.
struct Pick {
  double picked;
  Estimate best;
};

// Evaluates a call by its meaning, or else through its expansion, only as far as it is asked to.
class Evaluator {
 public:
  Evaluator(const Call& call, std::vector<Operand> inputs, Precision precision,
            const PbStepState& state);
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;

  [[nodiscard]] const Operands& operands() const { return operands_; }
  Estimate at(size_t result, int64_t index) { return at(results_[result], index); }
  // Whether the result is one for judge_pick, which gives nothing for a pick that is not on offer.
  [[nodiscard]] bool is_pick(size_t result) const;
  std::optional<Pick> judge_pick(size_t result, int64_t index, int64_t picked);

 private:
  struct Part {
    Operands operands;
    Meaning meaning;
    bool remembers = false;  // all its elements, and not only the last
    std::map<std::pair<int32_t, int64_t>, Estimate> known;
    std::pair<int32_t, int64_t> last_place{-1, -1};
    Estimate last;
  };

  Estimate at(Value value, int64_t index);
  [[nodiscard]] const Operands& operands_of(Value value) const;

  Operands operands_;
  Graph graph_;  // a node for each input, and then the primitives
  Values results_;
  std::deque<Part> parts_;
  bool is_primitive_;
};

// Replaces each compound node that `wanted` accepts by its expansion, and so on with those. The
// `tracked` values are made to follow.
Graph expand_nodes(Graph graph, const Formats& formats,
                   const std::function<bool(const Graph&, const Node&)>& wanted,
                   Values* tracked = nullptr);

}  // namespace engine
