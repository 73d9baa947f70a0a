// How far stored weights move a model's output. The network is compiled twice more, for inference
// on a few samples: with the very weights that were timed, and in fp32 with the originals, which
// are read a piece at a time.
#include <algorithm>
#include <cmath>

#include "plugins/backends/oracle/sample_batch.hpp"
#include "plugins/backends/oracle/verified_model.hpp"
#include "plugins/backends/runtime/describe.hpp"
#include "plugins/backends/runtime/initializer.hpp"

namespace oracle {
namespace {

// The logarithm of the sum of the exponentials.
double log_sum(std::span<const float> logits) {
  const float largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) {
    sum += std::exp(double{logit} - largest);
  }
  return largest + std::log(sum);
}

// Takes the rows of both outputs.
class Divergence {
 public:
  void add(std::span<const float> original, std::span<const float> rounded) {
    const double original_sum = log_sum(original);
    const double rounded_sum = log_sum(rounded);
    for (size_t i = 0; i < original.size(); ++i) {
      const double log_share = original[i] - original_sum;
      const double share = std::exp(log_share);
      nats_ += share == 0 ? 0 : share * (log_share - (rounded[i] - rounded_sum));
      const double error = double{rounded[i]} - original[i];
      error_squares_ += error * error;
      squares_ += double{original[i]} * original[i];
    }
    const auto top = [](std::span<const float> row) {
      return std::ranges::max_element(row) - row.begin();
    };
    same_tops_ += top(original) == top(rounded) ? 1 : 0;
    ++rows_;
  }

  void report(bool of_logits, const pb::Report& report) const {
    if (rows_ == 0) {
      report.note("the weights' storage was not compared with fp32: all of the tokens are padding");
      return;
    }
    if (of_logits) {
      report.metric("kl_divergence", std::max(nats_ / rows_, 0.0), PB_LOWER_IS_BETTER);
      report.metric("same_top_token_fraction", same_tops_ / rows_, PB_HIGHER_IS_BETTER);
    } else {
      report.metric("output_error", error_squares_ == 0 ? 0 : std::sqrt(error_squares_ / squares_),
                    PB_LOWER_IS_BETTER);
    }
    report.metric("compared_rows", rows_);
  }

 private:
  double rows_ = 0;
  double nats_ = 0;
  double same_tops_ = 0;
  double error_squares_ = 0;
  double squares_ = 0;
};

// The weight that was read last is kept, since it is asked for in pieces.
class WholeWeights {
 public:
  using Read = std::function<void(int64_t index, float* values)>;

  explicit WholeWeights(Read read) : state_(std::make_shared<State>(std::move(read))) {}

  [[nodiscard]] engine::WeightSource source(int64_t index, int64_t size) const {
    return [state = state_, index, size](int64_t first, int64_t count, float* values) {
      if (std::exchange(state->held, index) != index) {
        state->values.resize(size);
        state->read(index, state->values.data());
      }
      std::copy_n(state->values.begin() + first, count, values);
    };
  }

 private:
  struct State {
    explicit State(Read reader) : read(std::move(reader)) {}

    Read read;
    int64_t held = -1;
    std::vector<float> values;
  };

  std::shared_ptr<State> state_;
};

// A network that generates need not be able to do anything else.
engine::Graph describe_for_inference(const PbNetworkInterface& network,
                                     const PbModelRequest& request, const engine::Device& device) {
  try {
    return describe(network, request, device.formats(request.context->precision, request.layout));
  } catch (const pb::Error& error) {
    throw pb::Unsupported(std::string("that takes 'phase: infer', in which ") + error.what());
  }
}

}  // namespace

void VerifiedModel::lend_weights(engine::Graph& other, bool originals,
                                 const PbWeightReader* loaded) {
  std::map<std::string, int64_t> places;
  for (const engine::Weight& weight : graph().weights) {
    places.emplace(weight.name, std::ssize(places));
  }
  const WholeWeights held([this](int64_t i, float* values) { read(PB_READ_WEIGHT, i, values); });
  const WholeWeights written(
      [loaded](int64_t i, float* values) { pb::call(loaded->read, loaded->self, i, values); });
  for (engine::Weight& weight : other.weights) {
    const auto place = places.find(weight.name);
    if (place == places.end() || graph().weights[place->second].shape != weight.shape ||
        graph().weights[place->second].storage != weight.storage) {
      throw pb::Unsupported("in inference it has another weight, '" + weight.name + "'");
    }
    const int64_t size = pb::element_count(weight.shape);
    if (!weight.is_stored()) {
      weight.source = held.source(place->second, size);
    } else if (originals) {
      weight.streamed = true;
      weight.source = loaded != nullptr ? written.source(place->second, size)
                                        : initial_source(weight, *request_.context);
    } else {
      weight.borrowed = address_of(place->second);
    }
  }
}

void VerifiedModel::measure_storage_loss(const PbStep& step, const PbWeightReader* loaded,
                                         const pb::Report& report) {
  const SampleBatch batch(graph(), request_.batch_size, step.fields, device_, [&] {
    CompiledModel::step(step);
    std::vector<float> tokens(request_.batch_size * graph().new_tokens);
    visit_output(graph().outputs.size() - 1, [&](int64_t i, float token) {
      if (!std::isfinite(token)) {
        throw pb::Error("the logits behind its tokens are not finite", PB_DIVERGED);
      }
      tokens[i] = token;
    });
    return tokens;
  });
  const pb::PackedDatasetInfo data(batch.info());
  engine::Output output;
  // Calls take(row, its values) for the logits, or else the first output.
  const auto infer = [&](bool originals, const auto& take) {
    PbContext context = *request_.context;
    context.phase = PB_PHASE_INFER;
    context.precision = originals ? PB_PRECISION_FP32 : context.precision;
    PbModelRequest request = request_;
    request.context = &context;
    request.data = data.get();
    request.batch_size = batch.samples();
    request.flags &= ~PB_MODEL_REPLAY;
    engine::Graph other = describe_for_inference(network_, request, device_);
    lend_weights(other, originals, loaded);
    const auto logits = std::ranges::find(other.outputs, "logits", &engine::Output::name);
    const auto index = logits != other.outputs.end() ? logits - other.outputs.begin() : 0;
    output = other.outputs[index];
    engine::Choices untuned;
    CompiledModel model(request, device_, std::move(other), untuned);
    model.prepare();
    model.step({PB_STEP_SIZE, PB_PHASE_INFER, 0, batch.fields(), 1});
    std::vector<float> row(output.shape.empty() ? 1 : output.shape.back());
    model.visit_output(index, [&, width = std::ssize(row)](int64_t at, float value) {
      row[at % width] = value;
      if ((at + 1) % width == 0 && !batch.is_padding(at / width)) {
        take(row);
      }
    });
  };
  try {
    std::deque<std::vector<float>> rounded;
    infer(false, [&](const std::vector<float>& row) { rounded.push_back(row); });
    Divergence divergence;
    infer(true, [&](const std::vector<float>& row) {
      divergence.add(row, rounded.front());
      rounded.pop_front();
    });
    divergence.report(output.name == "logits" && output.shape.back() > 1, report);
  } catch (const pb::Error& error) {
    if (error.status() != PB_UNSUPPORTED && error.status() != PB_OUT_OF_MEMORY) {
      throw;
    }
    report.note(std::string("the weights' storage was not compared with fp32: ") + error.what());
  }
}

}  // namespace oracle
