// Components for tests of replicas: a small conv net, a whole model of which one replica
// misbehaves, and a dataset that writes down what it is asked for.
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <fstream>
#include <plugbench/dataset.hpp>
#include <plugbench/model.hpp>
#include <plugbench/network.hpp>

namespace {

void describe(pb::Graph& g, const pb::Options& options) {
  auto x = g.conv(g.input("input"), 5, {3, 3}, pb::Spec("conv1").same_padding());
  x = options.boolean("batch_norm") ? g.batch_norm(x, "bn1") : x;
  x = g.dropout(g.max_pool(g.relu(x), {2, 2}), 0.25);
  x = g.dropout(g.tanh(g.dense(x, 16, "fc1")), 0.5);
  g.minimize(g.softmax_cross_entropy(g.dense(x, 3, "fc2"), g.input("target")));
}

// Fits one number to the mean of its inputs.
class Estimator {
 public:
  explicit Estimator(const PbModelRequest& request)
      : request_(request),
        options_(request.options),
        weight_(1 + static_cast<float>(request.context->replica)) {}

  [[nodiscard]] static pb::ModelInfo info() { return {1, 1, 0, {{"mean", {1}}}}; }

  void prepare() const {
    if (options_.has("diary")) {
      std::ofstream(options_.text("diary"), std::ios::app)
          << getpid() << ' ' << request_.context->replica << '\n';
    }
  }

  void step(const PbStep& step) {
    const auto* inputs = static_cast<const float*>(step.fields[0].data);
    const auto rows = static_cast<float>(request_.batch_size);
    float gradient = 0;
    *step.loss = 0;
    for (int64_t row = 0; row < request_.batch_size; ++row) {
      gradient += 2 * (weight_ - inputs[row]) / rows;
      *step.loss += (weight_ - inputs[row]) * (weight_ - inputs[row]) / rows;
    }
    if (request_.context->replica == options_.integer("culprit") && step.index > 0) {
      misbehave(options_.text("fault"), *step.loss);
    }
    update(gradient, step);
  }

  void read(int32_t /*what*/, int64_t /*index*/, float* values) const { *values = weight_; }
  void write(int64_t /*index*/, const float* values) { weight_ = *values; }

 private:
  void misbehave(const std::string& fault, double& loss) {
    if (fault == "segfault") {
      std::raise(SIGSEGV);
    } else if (fault == "exit") {
      std::exit(0);
    } else if (fault == "throw") {
      throw std::runtime_error("the tensor is upside down");
    } else if (fault == "diverge") {
      loss = NAN;
    } else if (fault == "drift") {
      weight_ += 0.5F;
    } else if (fault == "slow") {
      usleep(100'000);
    }
    while (fault == "hang") {
      pause();
    }
  }

  void update(float gradient, const PbStep& step) {
    const std::string style = options_.text("style");
    if (const PbReplicas* replicas = request_.replicas; replicas != nullptr && style == "aware") {
      pb::call(replicas->begin_average, replicas->self, &gradient, int64_t{1});
      pb::call(replicas->end_average, replicas->self);
    }
    if (style != "unaware") {
      weight_ -= 0.1F * gradient;
      return;
    }
    const PbStepState state{PB_STEP_STATE_SIZE, step.index, step.index + 1, 1, 1, 1, 0};
    PbContext context = *request_.context;
    context.state = &state;
    const PbUpdate update{PB_UPDATE_SIZE, "mean", 1, 1, &weight_, &gradient};
    pb::call(request_.optimizer_table->update, request_.optimizer, &context, &update);
  }

  PbModelRequest request_;
  pb::Options options_;
  float weight_;
};

// Sample n is the number n. Each replica adds "EPOCH SAMPLE" lines to a file of its own.
class Roll {
 public:
  explicit Roll(const pb::DatasetRequest& request) : options_(request.options) {}

  [[nodiscard]] pb::DatasetInfo info() const {
    return {options_.integer("samples"), {{"input", pb::float32, {1}}}};
  }

  void fill(const pb::Context& context, const pb::Fill& fill) const {
    std::ofstream file;
    if (options_.has("log")) {
      file.open(options_.text("log") + std::to_string(context.replica), std::ios::app);
    }
    for (int64_t row = 0; row < fill.rows(); ++row) {
      fill.field(0).data<float>()[row] = static_cast<float>(fill.sample(row));
      file << fill.epoch() << ' ' << fill.sample(row) << '\n';
    }
  }

 private:
  pb::Options options_;
};

}  // namespace

PB_PLUGIN(
    "teamwork", "1.0",
    pb::network<describe>("small_conv", "a conv net with dropout")
        .option(pb::boolean("batch_norm", "after the convolution").defaults_to("false"))
        .usual_input({2, 6, 6}, 3),
    pb::model<Estimator>("estimator", "a whole model with one weight")
        .option(pb::choice("style", "how it meets replicas", {"unaware", "aware", "aloof"})
                    .defaults_to("unaware"))
        .option(pb::text("fault", "what goes wrong").defaults_to("none"))
        .option(pb::integer("culprit", "the replica in which it does").defaults_to("1"))
        .option(pb::path("diary", "a file that gains PROCESS_ID RANK from each replica"))
        .defaults("{batch_size: 2, dataset: roll, optimizer: {type: sgd, learning_rate: 0.1}}"),
    pb::dataset<Roll>("roll", "its samples' own numbers")
        .option(pb::integer("samples", "in an epoch").defaults_to("24"))
        .option(pb::path("log", "the stem of the files of samples"))
        .defaults("{pipeline: {mode: direct, shuffle: true}}"))
