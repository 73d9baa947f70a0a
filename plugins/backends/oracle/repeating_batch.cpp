#include "plugins/backends/oracle/repeating_batch.hpp"

#include <cmath>

namespace oracle {
namespace {

LayerInputs rows_of(LayerInputs all, int64_t first, int64_t end) {
  const auto cut = [&](Floats& values) {
    const int64_t width = std::ssize(values) / all.rows;
    values = Floats(values.begin() + first * width, values.begin() + end * width);
  };
  std::ranges::for_each(all.inputs, cut);
  std::ranges::for_each(all.output_gradients, cut);
  all.rows = end - first;
  return all;
}

void append(const Floats& values, double factor, Floats& to) {
  for (const float value : values) {
    to.push_back(static_cast<float>(factor * value));
  }
}

// The batch holds the rows before a split once more than the others, or as often.
LayerResults in_two_parts(const Origin& origin, const engine::LayerCall& call, int32_t phase,
                          const LayerInputs& period, int64_t batch) {
  const int64_t left_over = batch % period.rows;
  const int64_t split = left_over > 0 ? left_over : period.rows / 2;
  LayerResults total;
  for (const bool first : {true, false}) {
    const LayerInputs part = rows_of(period, first ? 0 : split, first ? split : period.rows);
    const LayerResults results = evaluate_layer(origin, call, phase, part);
    const int64_t copies = batch / period.rows + (first && left_over > 0 ? 1 : 0);
    // A loss is a mean over the rows that it is given.
    const double row_share = call.layer->ends_in_loss()
                                 ? static_cast<double>(part.rows) / static_cast<double>(batch)
                                 : 1;
    const double share = row_share * static_cast<double>(copies);
    total.loss += share * results.loss;
    total.outputs.resize(results.outputs.size());
    for (size_t i = 0; i < results.outputs.size(); ++i) {
      append(results.outputs[i], 1, total.outputs[i]);
    }
    total.input_gradients.resize(results.input_gradients.size());
    for (size_t i = 0; i < results.input_gradients.size(); ++i) {
      append(results.input_gradients[i], row_share, total.input_gradients[i]);
    }
    total.parameter_gradients.resize(results.parameter_gradients.size());
    for (size_t i = 0; i < results.parameter_gradients.size(); ++i) {
      Floats& sum = total.parameter_gradients[i];
      sum.resize(results.parameter_gradients[i].size());
      std::ranges::transform(sum, results.parameter_gradients[i], sum.begin(),
                             [share](float before, float value) {
                               return static_cast<float>(before + share * value);
                             });
    }
  }
  return total;
}

void require_affordable(int64_t batch, const engine::CustomLayer& layer, const std::string& need) {
  constexpr int64_t affordable_macs = 200'000'000;
  constexpr int64_t affordable_elements = 4'000'000;
  int64_t elements = 0;
  for (const pb::Shape& shape : layer.output_shapes) {
    elements += layer.ends_in_loss() ? 0 : pb::element_count(shape);
  }
  for (const engine::LayerInput& input : layer.inputs) {
    elements += input.batched ? pb::element_count(input.shape) : 0;
  }
  if (layer.macs > affordable_macs / batch || elements > affordable_elements) {
    throw NoOracle(need +
                   ", and the whole batch is too much for fp64; a smaller batch can be verified");
  }
}

}  // namespace

int64_t period_of(int64_t batch, const engine::CustomLayer& layer) {
  constexpr int64_t affordable_macs = 10'000'000;
  const int64_t most =
      std::clamp<int64_t>(affordable_macs / std::max<int64_t>(layer.macs, 1), 5, 251);
  const int64_t rows = std::min(batch, most | 1);
  const bool batched = std::ranges::all_of(layer.inputs, &engine::LayerInput::batched);
  if (rows == batch || (batched && layer.state_names.empty())) {
    return rows;
  }
  require_affordable(batch, layer,
                     batched ? "it keeps state" : "an input does not start with the batch");
  return batch;
}

LayerResults results_on_repeats(const Origin& origin, const engine::LayerCall& call, int32_t phase,
                                const LayerInputs& period) {
  const int64_t batch = origin.request.batch_size;
  return batch == period.rows ? evaluate_layer(origin, call, phase, period)
                              : in_two_parts(origin, call, phase, period, batch);
}

LayerInputs rows_for_oracle(const Origin& origin, const engine::LayerCall& call, int32_t phase,
                            LayerInputs period) {
  const int64_t batch = origin.request.batch_size;
  if (batch == period.rows) {
    return period;
  }
  const LayerResults whole = evaluate_layer(origin, call, phase, period);
  const LayerResults parts = in_two_parts(origin, call, phase, period, period.rows);
  if (whole.outputs == parts.outputs &&
      std::abs(whole.loss - parts.loss) <= 1e-9 * std::abs(whole.loss)) {
    return period;
  }

  require_affordable(batch, *call.layer,
                     "a row's results depend on its place or on the other rows");
  const auto repeat = [&](Floats& values) {
    const int64_t given = std::ssize(values);
    values.resize(given / period.rows * batch);
    for (int64_t i = given; i < std::ssize(values); ++i) {
      values[i] = values[i - given];
    }
  };
  std::ranges::for_each(period.inputs, repeat);
  std::ranges::for_each(period.output_gradients, repeat);
  period.rows = batch;
  return period;
}

}  // namespace oracle
