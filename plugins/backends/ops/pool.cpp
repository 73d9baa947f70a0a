#include "plugins/backends/ops/pool.hpp"

#include <algorithm>
#include <limits>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/sliding.hpp"

namespace engine {
namespace {

Window define_pool_window(Definition& definition) {
  definition.expect_inputs(1);
  const size_t rank = spatial_rank(definition);
  Window window{definition.per_axis("window", rank, 1)};
  window.stride = definition.has("stride") ? definition.per_axis("stride", rank, 1) : window.size;
  window.before = definition.has("padding") ? definition.per_axis("padding", rank, 0) : Shape(rank);
  const bool is_uneven = definition.has("padding_after");
  window.after = is_uneven ? definition.per_axis("padding_after", rank, 0) : window.before;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (!is_uneven && window.before[axis] > window.size[axis] / 2) {
      throw pb::Error("its padding " + pb::to_string(window.before) +
                      " is more than half of its window " + pb::to_string(window.size));
    }
    // Every window must hold some of the input.
    if (std::max(window.before[axis], window.after[axis]) >= window.size[axis]) {
      throw pb::Error("its padding " + pb::to_string(window.before) + " and " +
                      pb::to_string(window.after) + " must be less than its window " +
                      pb::to_string(window.size));
    }
  }
  return window;
}

// A pool's windows, by the row-major indices of its input and its result.
class Pooling {
 public:
  Pooling(const Operands& operands, const Shape& x, const Shape& y)
      : sliding_(window_of(operands.attributes), x, y),
        inputs_(Tensor{x}.extent().positions),
        outputs_(Tensor{y}.extent().positions) {}

  template <class Body>
  void for_each_input(int64_t result, const Body& body) const {
    sliding_.for_each_input(result % outputs_, [&](int64_t position, int64_t tap) {
      body(result / outputs_ * inputs_ + position, tap);
    });
  }
  template <class Body>
  void for_each_reader(int64_t input, const Body& body) const {
    sliding_.for_each_reader(input % inputs_, [&](int64_t position, int64_t tap) {
      body(input / inputs_ * outputs_ + position, tap);
    });
  }
  [[nodiscard]] Estimate share_of(Estimate value, int64_t result) const {
    const double divisor = sliding_.divisor(result % outputs_);
    return {value.value / divisor, value.tolerance / divisor};
  }

 private:
  Sliding sliding_;
  int64_t inputs_;
  int64_t outputs_;
};

Pooling forward_pooling(const Operands& operands) {
  return {operands, operands.inputs[0].shape, operands.results[0].shape};
}

Pooling backward_pooling(const Operands& operands) {
  return {operands, operands.results[0].shape, operands.inputs[0].shape};
}

// The maximum of a window, and its place.
std::pair<Estimate, int64_t> winner_of(const Pooling& pooling, const Operand& x, int64_t result) {
  Estimate best;
  int64_t place = -1;
  pooling.for_each_input(result, [&](int64_t input, int64_t tap) {
    const Estimate each = x[input];
    if (place < 0 || each.value > best.value || std::isnan(each.value)) {
      best.value = each.value;
      place = tap;
    }
    best.tolerance = std::max(best.tolerance, each.tolerance);
  });
  return {best, place};
}

Meaning max_pool_meaning(const Operands& operands) {
  return [&operands, pooling = forward_pooling(operands)](size_t result, int64_t index) {
    const auto [best, place] = winner_of(pooling, operands.inputs[0], index);
    return result == 0 ? best : Estimate{static_cast<double>(place)};
  };
}

std::optional<Pick> judge_winner(const Operands& operands, int64_t index, int64_t picked) {
  const Pooling pooling = forward_pooling(operands);
  const Estimate best = winner_of(pooling, operands.inputs[0], index).first;
  std::optional<Pick> pick;
  pooling.for_each_input(index, [&](int64_t input, int64_t tap) {
    if (tap == picked) {
      pick = {operands.inputs[0][input].value, {best.value, 2 * best.tolerance}};
    }
  });
  return pick;
}

Meaning max_pool_gradient_meaning(const Operands& operands) {
  return [&operands, pooling = backward_pooling(operands)](size_t /*result*/, int64_t index) {
    Sum total;
    pooling.for_each_reader(index, [&](int64_t result, int64_t tap) {
      if (operands.inputs[1][result].value == static_cast<double>(tap)) {
        total.add(operands.inputs[0][result]);
      }
    });
    // One term is only copied.
    return total.terms > 1 ? operands.precision.of(total) : Estimate{total.value, total.inherited};
  };
}

// With the gradients of the activation and the bias before the pool.
Values expand_max_pool_gradient(Builder& builder, const Node& node) {
  Value dy = node.inputs[0];
  if (const Activation activation = activation_of(node.attributes)) {
    dy = apply_slope(builder, activation, node.inputs[2], dy);
  }
  return {max_pool_gradient(builder, dy, node.inputs[1], window_of(node.attributes),
                            node.results[0].shape),
          bias_gradient(builder, dy, 1)};
}

// In a large window, the usual samples would all be 0. So the winners near them are added.
std::vector<int64_t> winner_samples(const Operands& operands, size_t result, const Sampler& usual) {
  if (result == 1) {
    return usual({0});
  }
  const Pooling pooling = backward_pooling(operands);
  std::vector<int64_t> samples = usual({});
  for (const int64_t sample : usual({})) {
    pooling.for_each_reader(sample, [&](int64_t reader, int64_t /*tap*/) {
      const double winner = operands.inputs[1][reader].value;
      pooling.for_each_input(reader, [&](int64_t input, int64_t tap) {
        if (static_cast<double>(tap) == winner) {
          samples.push_back(input);
        }
      });
    });
  }
  return samples;
}

Meaning average_pool_meaning(const Operands& operands) {
  return [&operands, pooling = forward_pooling(operands)](size_t /*result*/, int64_t index) {
    Sum total;
    pooling.for_each_input(index, [&](int64_t input, int64_t /*tap*/) {
      total.add(pooling.share_of(operands.inputs[0][input], index));
    });
    return total.in_fp32();
  };
}

Meaning average_pool_gradient_meaning(const Operands& operands) {
  return [&operands, pooling = backward_pooling(operands)](size_t /*result*/, int64_t index) {
    Sum total;
    pooling.for_each_reader(index, [&](int64_t result, int64_t /*tap*/) {
      total.add(pooling.share_of(operands.inputs[0][result], result));
    });
    return total.in_fp32();
  };
}

void place_pool(Placement& to) {
  const Layout layout = to.formats.layout;
  Call call{to.node().op, to.node().attributes};
  for (size_t i = 0; i < to.node().inputs.size(); ++i) {
    call.inputs.push_back(i == 1 ? to.dense(i, to.type(i), layout) : to.picture(i));
  }
  for (size_t i = 0; i < to.node().results.size(); ++i) {
    call.results.push_back(to.result(i, layout));
  }
  to.emit(call);
}

std::vector<Op> pool_ops() {
  return {
      {.name = "max_pool",
       .define =
           [](Definition& definition) {
             const Window window = define_pool_window(definition);
             const bool round_up = definition.boolean("round_up", false);
             return Values{max_pool(definition, definition.input(0), window, round_up)[0]};
           },
       .meaning = max_pool_meaning,
       .backward =
           [](Backward& back) {
             back.give(0, max_pool_gradient(back, back.gradient(), back.result(1),
                                            window_of(back.node().attributes),
                                            back.shape(back.input(0))));
           },
       .place = place_pool,
       .first_optional_result = 1,
       .result_names = {"the result", "the pool's winner"},
       .judge_pick = judge_winner},
      {.name = "max_pool_gradient",
       .meaning = max_pool_gradient_meaning,
       .expand = expand_max_pool_gradient,
       .is_compound = [](const Attributes& attributes) { return attributes.has("activation"); },
       .place = place_pool,
       .result_names = {"the input's gradient", "the bias's gradient"},
       .samples = winner_samples,
       .ranges = [](const Call& /*call*/, std::vector<Range>& ranges) { ranges[1].kept = true; }},
      {.name = "average_pool",
       .define =
           [](Definition& definition) {
             const Window window = define_pool_window(definition);
             const Value x = definition.input(0);
             const Shape shape =
                 slide(definition.shape(x), window, definition.boolean("round_up", false));
             return definition.add("average_pool", {x}, attributes_of(window),
                                   {{shape, definition.formats.compute}});
           },
       .meaning = average_pool_meaning,
       .backward =
           [](Backward& back) {
             back.give(
                 0, back.add_one("average_pool_gradient", {back.gradient()}, back.node().attributes,
                                 {back.shape(back.input(0)), back.formats.compute}));
           },
       .place = place_pool},
      {.name = "average_pool_gradient",
       .meaning = average_pool_gradient_meaning,
       .place = place_pool,
       .result_names = {"the input's gradient"}},
  };
}

const Registration pool_registration(pool_ops);

}  // namespace

MaxPoolForward MaxPoolForward::of(const Call& call) {
  return {window_of(call.attributes), call.inputs[0], call.results[0], call.results[1]};
}

MaxPoolBackward MaxPoolBackward::of(const Call& call) {
  return {window_of(call.attributes),     call.inputs[0], call.inputs[1], call.results[0],
          activation_of(call.attributes), call.inputs[2], call.results[1]};
}

AveragePoolForward AveragePoolForward::of(const Call& call) {
  return {window_of(call.attributes), call.inputs[0], call.results[0]};
}

AveragePoolBackward AveragePoolBackward::of(const Call& call) {
  return {window_of(call.attributes), call.inputs[0], call.results[0]};
}

Values max_pool(Builder& builder, Value x, const Window& window, bool round_up) {
  const Shape shape = slide(builder.shape(x), window, round_up);
  const PbType index = pb::element_count(window.size) <= 128 ? pb::uint8 : pb::int32;
  return builder.add("max_pool", {x}, attributes_of(window),
                     {{shape, builder.formats.compute}, {shape, index}});
}

Value max_pool_gradient(Builder& builder, Value dy, Value winners, const Window& window,
                        Shape x_shape) {
  return builder.add("max_pool_gradient", {dy, winners, {}}, attributes_of(window),
                     {{std::move(x_shape), builder.formats.compute}, {}})[0];
}

}  // namespace engine
