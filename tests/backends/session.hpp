// Drives a back end's plugin through the ABI, as a worker does, with no more than dlopen.
#pragma once

#include <plugbench/draft/backend.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <plugbench/dataset.hpp>
#include <plugbench/graph.hpp>
#include <plugbench/model.hpp>

namespace testing {

using Tensors = std::map<std::string, std::vector<float>>;

// The folder of the bundled plugins, and of those that only tests use.
std::string bundled_plugins();
std::string test_plugins();
const void* load_interface(const std::string& file, const std::string& component, const char* id);

class Backend {
 public:
  Backend(const std::string& file, const std::string& component, int32_t threads = 2);
  explicit Backend(const std::string& name, int32_t threads = 2)
      : Backend(bundled_plugins() + "/" + name + ".so", name, threads) {}
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend() { table.close(device); }

  [[nodiscard]] std::map<std::string, double> counters() const;

  const PbBackendInterface& table;
  void* device = nullptr;
};

struct Network {
  std::vector<pb::Field> fields;
  std::function<void(pb::Graph&)> describe;
  int64_t batch = 3;
};

struct Optimizer {
  std::string file;
  std::string name;
  pb::Options options;
  std::string alias;  // what the model is told in place of the name
};
Optimizer sgd(double rate, double momentum, const std::string& folder = bundled_plugins());
Optimizer adam(double rate, const std::string& folder = bundled_plugins());

struct Setup {
  int32_t precision = PB_PRECISION_FP32;
  int32_t layout = PB_LAYOUT_CHANNELS_LAST;
  uint32_t flags = PB_MODEL_FUSION | PB_MODEL_FAST_ALGORITHMS;
  int32_t phase = PB_PHASE_TRAIN;
  int32_t replica = 0;
  uint64_t seed = 7;
  pb::Options choices;
  std::optional<Optimizer> optimizer;  // with none, the gradients are kept
  bool prepare = true;
  double clip_norm = 0;
  const PbReplicas* replicas = nullptr;
};

struct Reported {
  std::map<std::string, double> metrics;
  std::map<std::string, std::string> properties;
  std::vector<std::string> notes;
};

// One model. Its fields hold seeded random values until `set_field` replaces them.
class Session {
 public:
  Session(Backend& backend, Network network, const Setup& setup = {});
  ~Session();

  [[nodiscard]] pb::ModelInfo info() const;
  void set_field(size_t index, const std::vector<double>& values);
  void randomize_fields(int64_t draw);
  // As they are stored, before any scale.
  [[nodiscard]] const Tensors& fields() const;
  void write(const std::string& weight, const std::vector<float>& values);

  // Returns the loss.
  double train(int64_t step = 0, const PbHook* hook = nullptr);
  Tensors infer(const PbHook* hook = nullptr);
  // `first_token` is called between the prompt and the first round of decoding.
  Tensors generate(const PbHook* hook = nullptr, std::function<void()> first_token = {});
  Tensors weights();
  Tensors gradients();
  Reported report();
  // One more step, in the model's own phase. Throws for a mismatch.
  Reported verify(int64_t step = 1);
  // What a tuning worker would choose for this model.
  Reported tune();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// fp32 and, where the CPU has it, bf16.
std::vector<int32_t> precisions_of_cpu(Backend& cpu);

// The norm of the difference over the norm of `expected`, or over `least_norm` if that is more;
// infinite if either is not finite.
double relative_error(const std::vector<float>& actual, const std::vector<float>& expected,
                      double least_norm = 0);

}  // namespace testing
