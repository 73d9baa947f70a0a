// One case of an experiment, and the table of the keys that belong to no plugin.
//
// To add a key, add one row here. A member's name is its key and a nested struct is a section, in
// experiment files, job files and the `config` of results.json alike. See key.hpp for how.
#pragma once

#include <plugbench/abi/model.h>

#include <array>

#include "core/base/formats/json.hpp"
#include "core/base/formats/yaml/key.hpp"
#include "core/host/experiment_schema/component.hpp"

namespace plugbench {

BOOST_DEFINE_ENUM_CLASS(LoadMode, resident, direct, prefetch)
BOOST_DEFINE_ENUM_CLASS(Decay, constant, step, cosine)
BOOST_DEFINE_ENUM_CLASS(Algorithms, fast, direct)

inline constexpr std::array<Named, 4> precision_names{{{"fp32", PB_PRECISION_FP32},
                                                       {"tf32", PB_PRECISION_TF32},
                                                       {"bf16", PB_PRECISION_BF16},
                                                       {"fp16", PB_PRECISION_FP16}}};
inline constexpr std::array<Named, 3> phase_names{
    {{"train", PB_PHASE_TRAIN}, {"infer", PB_PHASE_INFER}, {"generate", PB_PHASE_GENERATE}}};

// What a dataset is told, to which generation is inference.
constexpr int32_t dataset_phase(int32_t phase) {
  return phase == PB_PHASE_GENERATE ? PB_PHASE_INFER : phase;
}
inline constexpr std::array<Named, 3> layout_names{{{"auto", PB_LAYOUT_AUTO},
                                                    {"nchw", PB_LAYOUT_CHANNELS_FIRST},
                                                    {"nhwc", PB_LAYOUT_CHANNELS_LAST}}};

// Low enough that nanoseconds, and steps times samples, stay within 64 bits.
inline constexpr double most_seconds = 1e9;
inline constexpr double most_steps = 2147483647;

inline constexpr const char* all_gpus = "all";  // in place of a back end's name

struct DeviceChoice {
  std::string backend = "auto";  // or a back end's name
  std::optional<int32_t> index;
};

struct ComponentChoice {
  std::string type;
  pb::Options options;  // defaults included; paths are absolute
};

// What multiplies the optimizer's learning rate.
template <template <class> class Key>
struct ScheduleKeys {
  Key<Decay> type =
      key(Decay::constant, "How the learning rate decays; constant if absent.", {.optional = true});
  Key<int64_t> warmup_steps = key(0, "Updates over which the learning rate rises at the start.",
                                  {.minimum = 0, .maximum = most_steps, .optional = true});
  Key<int64_t> step_size =
      key(1, "Updates between two drops of a step schedule, which needs this key.",
          {.minimum = 1, .maximum = most_steps, .optional = true, .only_for = "step"});
  Key<double> gamma = key(
      0.1, "What each drop of a step schedule multiplies by; 0.1 if absent.",
      {.minimum = 0, .maximum = 1, .excludes_minimum = true, .optional = true, .only_for = "step"});
  Key<std::optional<int64_t>> total_steps =
      key(std::nullopt, "Updates in a cosine schedule, warm-up included; the repeat's if absent.",
          {.minimum = 1, .maximum = most_steps, .only_for = "cosine"});
  Key<double> final_factor =
      key(0.0, "The share of the learning rate left at a cosine's end; 0 if absent.",
          {.minimum = 0, .maximum = 1, .optional = true, .only_for = "cosine"});
};

// What the host adds to any optimizer. These keys stand beside the optimizer's own options.
template <template <class> class Key>
struct UpdateKeys {
  static constexpr std::string_view section_name = "optimizer";

  Key<std::optional<double>> clip_norm =
      key(std::nullopt, "Scales the gradients down when their global norm is above this.",
          {.minimum = 0, .excludes_minimum = true});
  ScheduleKeys<Key> schedule;
};

template <template <class> class Key>
struct PipelineKeys {
  Key<LoadMode> mode = key(LoadMode::prefetch,
                           "How batches reach the device: kept on it, loaded within each step, or "
                           "loaded ahead by other threads.");
  Key<int64_t> workers = key(4, "Threads that load batches ahead.", {1, 1024});
  Key<int64_t> depth = key(5, "How many batches may be loaded ahead.", {1, 1024});
  Key<bool> shuffle = key(true, "Draws a new order of the samples for each epoch.");
};

// The quality at which training stops. Exactly one of the bounds is set.
template <template <class> class Key>
struct TargetKeys {
  Key<std::string> metric = key("", "The evaluated metric, or loss, that has a target to reach.");
  Key<std::optional<double>> at_least =
      key(std::nullopt, "Ends a repeat once the metric has risen to this value.",
          {.rivals = "at_least and at_most"});
  Key<std::optional<double>> at_most =
      key(std::nullopt, "Ends a repeat once the metric has fallen to this value.",
          {.rivals = "at_least and at_most"});

  [[nodiscard]] double value() const { return at_least.value_or(at_most.value_or(0)); }
  [[nodiscard]] bool met_by(double found) const {
    return at_least ? found >= value() : found <= value();
  }
};

// Exactly one of `seconds`, `steps` and `epochs` is set.
template <template <class> class Key>
struct MeasureKeys {
  static constexpr std::string_view lengths = "seconds, steps and epochs";

  Key<int64_t> repeats = key(5, "How many fresh processes measure the case.", {1, 10000});
  Key<std::optional<int64_t>> warmup_steps =
      key(std::nullopt,
          "Untimed steps at the start. If absent, warm-up lasts until step times settle, or is 0 "
          "with epochs, until or weights.save.",
          {0, most_steps});
  Key<std::optional<double>> seconds =
      key(std::nullopt, "How long each repeat is timed; 2 unless steps or epochs is given.",
          {.minimum = 0, .maximum = most_seconds, .excludes_minimum = true, .rivals = lengths});
  Key<std::optional<int64_t>> steps = key(std::nullopt, "How many steps each repeat times.",
                                          {.minimum = 1, .maximum = most_steps, .rivals = lengths});
  Key<std::optional<int64_t>> epochs = key(std::nullopt, "How many epochs each repeat times.",
                                           {.minimum = 1, .maximum = 1e6, .rivals = lengths});
  std::optional<TargetKeys<Key>> until;
  Key<bool> evaluate = key(true, "Evaluates on the test split; false switches all evaluation off.");
  Key<bool> soak = key(false,
                       "Repeats one step, and makes the case wrong if any repetition gives other "
                       "bits than the first.");
  Key<std::optional<int64_t>> eval_every =
      key(std::nullopt, "Steps between two evaluations.", {1, most_steps});
  Key<std::optional<int64_t>> log_every =
      key(std::nullopt, "Steps between two printed lines of progress.", {1, most_steps});
  Key<double> cooldown_seconds = key(0.0, "How long to rest between repeats.", {0, most_seconds});
  Key<double> timeout_seconds =
      key(3600.0, "How long a repeat may make no progress before it is stopped.",
          {.minimum = 0, .maximum = most_seconds, .excludes_minimum = true});
};

template <template <class> class Key>
struct WeightsKeys {
  Key<std::optional<std::filesystem::path>> load =
      key(std::nullopt, "A safetensors file of weights to start from.");
  Key<std::optional<std::string>> save =
      key(std::nullopt, "The name of a file in the case's own folder for the final weights.");
};

template <template <class> class Key>
struct OutputsKeys {
  Key<std::optional<std::string>> save = key(
      std::nullopt, "The name of a file in the case's own folder for the first batch's outputs.");
};

template <template <class> class Key>
struct CaseKeys {
  std::string id;
  std::vector<std::pair<std::string, std::string>> swept;  // each swept key and its value
  ComponentChoice model;
  ComponentChoice dataset;
  ComponentChoice optimizer;
  UpdateKeys<Key> update;
  Key<int64_t> batch_size = key(32, "Samples in each replica's step.", {1, most_steps});
  Key<int32_t> threads =
      key(1, "Compute threads of each replica; if absent, its share of the usable cores.",
          {.minimum = 1, .maximum = 4096, .optional = true});
  Key<DeviceChoice> device =
      key(DeviceChoice(),
          "auto, all (a case for each GPU), or a back end such as cpu, cuda or cuda:1.");
  Key<int32_t> precision =
      key(PB_PRECISION_FP32, "The precision of the arithmetic.", {.names = precision_names});
  Key<int32_t> phase =
      key(PB_PHASE_TRAIN, "Whether a step trains, runs inference or generates tokens.",
          {.names = phase_names});
  Key<int32_t> replicas = key(1, "Data-parallel copies of the model.", {1, 65536});
  Key<std::vector<int64_t>> devices =
      key(std::vector<int64_t>(), "The GPUs of each machine's replicas; the first ones if absent.",
          {.minimum = 0, .maximum = 4095, .optional = true});
  Key<uint64_t> seed = key(0U, "Seeds the weights, the data and dropout.", {.minimum = 0});
  Key<int32_t> layout =
      key(PB_LAYOUT_AUTO, "The memory layout of images.", {.names = layout_names});
  Key<bool> fusion = key(true, "Runs neighbouring ops as one kernel where the back end can.");
  Key<bool> cuda_graph = key(true, "Captures the step as a CUDA graph and replays it.");
  Key<Algorithms> algorithms =
      key(Algorithms::fast, "Whether convolutions may use fast algorithms such as Winograd.");
  Key<bool> verify = key(true, "Checks each kernel's results against fp64.");
  Key<bool> trace = key(false, "Writes a timeline in the Chrome trace format.");
  PipelineKeys<Key> pipeline;
  MeasureKeys<Key> measure;
  WeightsKeys<Key> weights;
  OutputsKeys<Key> outputs;
  // By kind of component, for those that are pinned: the SHA-256 of its file, in lower case.
  std::map<std::string, std::string> pins;
  // By key, for the paths that hold a `${NAME}`: the form that files get; see redaction.hpp.
  std::map<std::string, std::string> written_paths;

  [[nodiscard]] int64_t samples_per_step() const { return batch_size * replicas; }
};

using Schedule = ScheduleKeys<AsValue>;
using Pipeline = PipelineKeys<AsValue>;
using Target = TargetKeys<AsValue>;
using Measure = MeasureKeys<AsValue>;
using Weights = WeightsKeys<AsValue>;
using Case = CaseKeys<AsValue>;

// The keys that choose a component, each also the kind of that component.
inline constexpr std::array<std::string_view, 3> component_keys{"model", "dataset", "optimizer"};
bool is_component_key(std::string_view key);
bool is_pin_key(std::string_view key);  // "model.sha256" and its like

// The table's rows, with dotted names such as "measure.repeats".
std::span<const OptionSchema> host_keys();
// No rules for a key that is not the host's.
KeyRules rules_of(std::string_view key);

// From checked values by dotted key. Leaves `id`, `swept` and `written_paths` empty.
Case case_from_values(const pb::Options::Map& values);

// The `config` of results.json. A path keeps its `${NAME}`.
Json config_to_json(const Case& config);
// The inverse, apart from `id` and `swept`. Paths stay as written, and an absent key has its
// default. Throws JsonError.
Case config_from_json(ParsedJson json);

// For messages and job files, with `id` and `swept`. No variable's value is written: unpacking
// expands the paths anew, and throws Refusal where a variable is not set.
template <>
struct JsonCodec<Case> {
  static Json pack(const Case& config);
  static void unpack(const ParsedJson& json, Case& config);
};

std::string name_of(const DeviceChoice& device);  // as in "cuda:1"
DeviceChoice device_named(const std::string& name);

// The most that one machine gets, when they are dealt in turn.
constexpr int64_t replicas_per_machine(int64_t replicas, int64_t machines) {
  return (replicas + machines - 1) / machines;
}

}  // namespace plugbench
