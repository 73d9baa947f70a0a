#include "plugins/backends/ops/loss.hpp"

#include <algorithm>
#include <format>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/reduce.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

// The inputs are the logits, the labels, and the count of those that are not ignored.
class SoftmaxRows {
 public:
  explicit SoftmaxRows(const Operands& operands)
      : operands_(operands),
        rows_(operands.inputs[0].shape[0]),
        columns_(operands.inputs[0].shape[1]),
        classes_(columns_ - operands.attributes.integer("padding")),
        ignored_(operands.attributes.integer("ignored_label")) {
    const double counted =
        operands.inputs[2] ? operands.inputs[2][0].value : static_cast<double>(rows_);
    share_ = counted > 0 ? operands.attributes.real("loss_weight") / counted : 0;
  }

  // Nothing for a row that is ignored.
  [[nodiscard]] std::optional<int64_t> label_of(int64_t row) const {
    const auto label = static_cast<int64_t>(operands_.inputs[1][row].value);
    return operands_.inputs[2] && label == ignored_ ? std::nullopt
                                                    : std::optional(checked_label(label, classes_));
  }

  Estimate loss() {
    Sum total;
    for (int64_t row = 0; row < rows_; ++row) {
      if (const std::optional<int64_t> label = label_of(row)) {
        const Estimate norm = norm_of(row);
        total.add({share_ * (norm.value - logit(row, *label)), share_ * norm.tolerance});
      }
    }
    return total.in_fp32();
  }

  Estimate gradient(int64_t index) {
    const int64_t row = index / columns_;
    const int64_t column = index % columns_;
    const std::optional<int64_t> label = label_of(row);
    if (!label || column >= classes_) {
      return {};
    }
    const Estimate norm = norm_of(row);
    const double factor = share_ * operands_.state.loss_scale;
    const double exponent = logit(row, column) - norm.value;
    const double probability = std::exp(exponent);
    const double wanted = column == *label ? 1 : 0;
    const double slack =
        probability > 0 ? probability * (norm.tolerance - few_units * exponent) : 0;
    return {factor * (probability - wanted), factor * (slack + few_units * wanted)};
  }

 private:
  [[nodiscard]] double logit(int64_t row, int64_t i) const {
    return operands_.inputs[0][row * columns_ + i].value;
  }

  // The logarithm of a row's denominator.
  Estimate norm_of(int64_t row) {
    if (row != last_row_) {
      double largest = logit(row, 0);
      for (int64_t i = 1; i < classes_; ++i) {
        largest = std::max(largest, logit(row, i));
      }
      Sum total;
      for (int64_t i = 0; i < classes_; ++i) {
        total.add(std::exp(logit(row, i) - largest));
      }
      last_row_ = row;
      last_norm_ = {largest + std::log(total.value),
                    total.in_fp32().tolerance / total.value + few_units * std::abs(largest)};
    }
    return last_norm_;
  }

  const Operands& operands_;
  int64_t rows_;
  int64_t columns_;
  int64_t classes_;
  int64_t ignored_;
  double share_ = 0;
  int64_t last_row_ = -1;
  Estimate last_norm_;
};

// In each row that is met, also at its label.
std::vector<int64_t> label_samples(const Operands& operands, size_t /*result*/,
                                   const Sampler& usual) {
  const SoftmaxRows rows(operands);
  const int64_t classes = operands.inputs[0].shape[1];
  std::vector<int64_t> samples = usual({});
  for (const int64_t sample : usual({})) {
    samples.push_back(sample / classes * classes + rows.label_of(sample / classes).value_or(0));
  }
  return samples;
}

Values define_softmax_loss(Definition& definition) {
  definition.expect_inputs(2);
  const Value logits = definition.input(0);
  const Value labels = definition.input(1);
  if (definition.rank(logits) < 2) {
    throw pb::Error("its logits are " + pb::to_string(definition.shape(logits)) +
                    ", but it needs a batch and classes");
  }
  const auto axis = static_cast<ptrdiff_t>(definition.axis("axis", -1));
  Shape positions = definition.shape(logits);
  const int64_t classes = positions[axis];
  positions.erase(positions.begin() + axis);
  const pb::Field* field = definition.field_behind(labels);
  if (definition.type(labels) != pb::int64 || definition.shape(labels) != positions) {
    throw pb::Error(std::format(
        "it needs one class label for each {} of its logits {}, but '{}' is {}{}",
        positions.size() == 1 ? "sample" : "position", pb::to_string(definition.shape(logits)),
        definition.graph.producer(labels).layer, pb::to_string(definition.shape(labels)),
        field != nullptr ? " of " + pb::to_string(field->type) : ""));
  }
  const bool ignores = definition.has("ignored_label");
  const int64_t ignored = definition.integer("ignored_label", 0);
  const bool ignores_last = ignores && field != nullptr && ignored == field->classes - 1;
  if (field != nullptr && field->classes - (ignores_last ? 1 : 0) > classes) {
    throw pb::Error(std::format("the dataset has {} classes, but the model has only {} outputs",
                                field->classes, classes));
  }
  std::vector<size_t> order = every_axis(definition.rank(logits));
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  const int64_t rows = pb::element_count(positions);
  Values inputs{reshape(definition, transpose(definition, logits, order), {rows, classes}),
                reshape(definition, labels, {rows}),
                {}};
  if (ignores) {
    const Value label = constant(definition, {}, {static_cast<double>(ignored)}, pb::int64);
    inputs[2] = sum(definition, apply(definition, Function::not_equal, {inputs[1], label}), {0});
  }
  return {definition.add_loss("softmax_loss", inputs,
                              Attributes().set("ignored_label", ignored).set("padding", 0),
                              logits)};
}

LossKind kind_of(const Attributes& attributes) {
  return static_cast<LossKind>(attributes.integer("kind"));
}

double share_of_each(const Operands& operands) {
  return operands.attributes.real("loss_weight") /
         static_cast<double>(pb::element_count(operands.inputs[0].shape));
}

// The terms of a cross-entropy cancel; a difference is accurate in itself.
Estimate element_loss_total(const Operands& operands) {
  const LossKind kind = kind_of(operands.attributes);
  const double share = share_of_each(operands);
  const bool cancels =
      kind == LossKind::sigmoid_cross_entropy || kind == LossKind::binary_cross_entropy;
  Sum total;
  for (int64_t i = 0, count = pb::element_count(operands.inputs[0].shape); i < count; ++i) {
    const double prediction = operands.inputs[0][i].value;
    const double target = operands.inputs[1][i].value;
    total.add({share * penalty(kind, prediction, target).loss,
               cancels ? share * few_units * (1 + std::abs(prediction * (1 + target))) : 0});
  }
  return total.in_fp32();
}

Meaning element_loss_meaning(const Operands& operands) {
  return [&operands, kind = kind_of(operands.attributes),
          factor = share_of_each(operands) * operands.state.loss_scale](size_t /*result*/,
                                                                        int64_t index) {
    const double slope =
        penalty(kind, operands.inputs[0][index].value, operands.inputs[1][index].value).slope;
    const double beside = kind == LossKind::sigmoid_cross_entropy ? 1 : 0;
    return Estimate{factor * slope, factor * few_units * (std::abs(slope) + beside)};
  };
}

Op element_loss(const char* name, LossKind kind) {
  return {name, [kind](Definition& definition) {
            definition.expect_inputs(kind == LossKind::mean ? 1 : 2);
            const Value prediction = definition.input(0);
            const Value target = definition.input(definition.inputs.size() - 1);
            const auto without_ones = [&](Value value) {
              Shape shape = definition.shape(value);
              std::erase(shape, 1);
              return shape;
            };
            if (without_ones(prediction) != without_ones(target)) {
              throw pb::Error("its prediction is " + pb::to_string(definition.shape(prediction)) +
                              ", but its target is " + pb::to_string(definition.shape(target)));
            }
            return Values{definition.add_loss("element_loss", {prediction, target},
                                              Attributes().set("kind", static_cast<int>(kind)),
                                              prediction)};
          }};
}

void loss_backward(Backward& back) {
  back.give(0, back.result());
}

std::vector<Op> loss_ops() {
  return {
      {.name = "softmax_loss",
       .meaning = [](const Operands& operands) -> Meaning {
         return [rows = SoftmaxRows(operands)](size_t /*result*/, int64_t index) mutable {
           return rows.gradient(index);
         };
       },
       .loss = [](const Operands& operands) { return SoftmaxRows(operands).loss(); },
       .backward = loss_backward,
       .place =
           [](Placement& to) {
             to.emit({to.dense(0, to.formats.compute), to.dense(1, pb::int64),
                      to.dense(2, to.formats.exact)},
                     {to.result(0)}, {0});
           },
       .result_names = {"the gradient"},
       .samples = label_samples,
       .ranges =
           [](const Call& call, std::vector<Range>& ranges) {
             ranges[1] = {0, static_cast<double>(call.inputs[0].shape[1] -
                                                 call.attributes.integer("padding"))};
           }},
      {.name = "element_loss",
       .meaning = element_loss_meaning,
       .loss = element_loss_total,
       .backward = loss_backward,
       .place =
           [](Placement& to) {
             to.emit({to.dense(0, to.formats.compute), to.dense(1, to.formats.exact)},
                     {to.result(0)});
           },
       .result_names = {"the gradient"},
       .ranges =
           [](const Call& call, std::vector<Range>& ranges) {
             if (kind_of(call.attributes) == LossKind::binary_cross_entropy) {
               ranges[0] = ranges[1] = {0.05, 0.95};
             }
           }},
      {.name = "softmax_cross_entropy", .define = define_softmax_loss},
      element_loss("sigmoid_cross_entropy", LossKind::sigmoid_cross_entropy),
      element_loss("binary_cross_entropy", LossKind::binary_cross_entropy),
      element_loss("l2_loss", LossKind::l2),
      element_loss("relative_l2_loss", LossKind::relative_l2),
      element_loss("mean_loss", LossKind::mean),
  };
}

const Registration loss_registration(loss_ops);

}  // namespace

SoftmaxLoss SoftmaxLoss::of(const Call& call) {
  return {call.attributes.real("loss_weight"),
          call.inputs[0],
          call.inputs[1],
          call.results[0],
          call.inputs[2],
          call.attributes.integer("ignored_label"),
          call.attributes.integer("padding")};
}

ElementLoss ElementLoss::of(const Call& call) {
  return {kind_of(call.attributes), call.attributes.real("loss_weight"), call.inputs[0],
          call.inputs[1], call.results[0]};
}

int64_t checked_label(int64_t label, int64_t classes) {
  if (label < 0 || label >= classes) {
    throw pb::Error("the dataset gave the label " + std::to_string(label) +
                    ", but labels run from 0 to " + std::to_string(classes - 1));
  }
  return label;
}

}  // namespace engine
