#include "core/experiment/host_keys.hpp"

#include <algorithm>

#include "core/experiment/names.hpp"

namespace plugbench {
namespace {

constexpr uint32_t bounded = PB_OPTION_HAS_MINIMUM | PB_OPTION_HAS_MAXIMUM;
constexpr std::nullopt_t no_default = std::nullopt;
// Low enough that nanoseconds, and steps times samples, stay within 64 bits.
constexpr double most_seconds = 1e9;
constexpr double largest_count = 2147483647;

using Default = std::optional<std::string>;

OptionSchema plain(int32_t type, const char* name, Default value, const char* help) {
  return {name, help, type, 0, std::move(value)};
}

OptionSchema integer(const char* name, Default value, double minimum, double maximum,
                     const char* help) {
  return {name, help, PB_VALUE_INTEGER, bounded, std::move(value), minimum, maximum};
}

OptionSchema seconds(const char* name, Default value, uint32_t flags, const char* help) {
  return {name, help, PB_VALUE_REAL, bounded | flags, std::move(value), 0, most_seconds};
}

OptionSchema share(const char* name, uint32_t flags, const char* help) {
  return {name, help, PB_VALUE_REAL, bounded | flags, no_default, 0, 1};
}

template <class Names>
OptionSchema choice(const char* name, Default value, const Names& names, const char* help) {
  OptionSchema schema = plain(PB_VALUE_TEXT, name, std::move(value), help);
  for (const auto& named : names) {
    schema.choices.emplace_back(named.name);
  }
  return schema;
}

}  // namespace

std::span<const OptionSchema> host_keys() {
  static const std::vector<OptionSchema> keys{
      {"optimizer.clip_norm", "the most that the norm of all gradients may be", PB_VALUE_REAL,
       PB_OPTION_HAS_MINIMUM | PB_OPTION_EXCLUDES_MINIMUM},
      choice("optimizer.schedule.type", no_default, decay_names, "how the learning rate falls"),
      integer("optimizer.schedule.warmup_steps", no_default, 0, largest_count, "while it rises"),
      integer("optimizer.schedule.step_size", no_default, 1, largest_count, "between two drops"),
      share("optimizer.schedule.gamma", PB_OPTION_EXCLUDES_MINIMUM, "what a drop leaves"),
      integer("optimizer.schedule.total_steps", no_default, 1, largest_count, "to a cosine's end"),
      share("optimizer.schedule.final_factor", 0, "what is left at a cosine's end"),
      integer("batch_size", "32", 1, largest_count, "samples in each replica's step"),
      integer("threads", no_default, 1, 4096, "compute threads"),
      plain(PB_VALUE_TEXT, "device", "auto", "auto, or a back end with an optional :N"),
      choice("precision", "fp32", precision_names, "of the arithmetic"),
      choice("phase", "train", phase_names, "what a step does"),
      integer("replicas", "1", 1, 65536, "copies of the model that train together"),
      {"devices", "the GPUs of each machine's replicas", PB_VALUE_INTEGERS, bounded, no_default, 0,
       4095},
      {"seed", "of weights, data and dropout", PB_VALUE_INTEGER, PB_OPTION_HAS_MINIMUM, "0"},
      choice("layout", "auto", layout_names, "of images in memory"),
      plain(PB_VALUE_BOOLEAN, "fusion", "true", "run neighbouring ops as one kernel"),
      plain(PB_VALUE_BOOLEAN, "cuda_graph", "true", "replay a captured step on a GPU"),
      choice("algorithms", "fast", algorithm_names, "for convolutions"),
      plain(PB_VALUE_BOOLEAN, "verify", "true", "check each kernel against fp64"),
      plain(PB_VALUE_BOOLEAN, "trace", "false", "write a timeline"),
      choice("pipeline.mode", "prefetch", load_mode_names, "how batches reach the device"),
      integer("pipeline.workers", "4", 1, 1024, "loader threads"),
      integer("pipeline.depth", "5", 1, 1024, "batches loaded ahead"),
      plain(PB_VALUE_BOOLEAN, "pipeline.shuffle", "true", "a new order for each epoch"),
      integer("measure.repeats", "5", 1, 10000, "fresh processes"),
      integer("measure.warmup_steps", no_default, 0, largest_count, "steps before the clock"),
      seconds("measure.seconds", no_default, PB_OPTION_EXCLUDES_MINIMUM, "timed in each repeat"),
      integer("measure.steps", no_default, 1, largest_count, "timed in each repeat"),
      integer("measure.epochs", no_default, 1, 1e6, "timed in each repeat"),
      plain(PB_VALUE_TEXT, "measure.until.metric", no_default, "an evaluated metric, or loss"),
      plain(PB_VALUE_REAL, "measure.until.at_least", no_default, "the value that ends a repeat"),
      plain(PB_VALUE_REAL, "measure.until.at_most", no_default, "the value that ends a repeat"),
      plain(PB_VALUE_BOOLEAN, "measure.evaluate", "true", "false switches all evaluation off"),
      integer("measure.eval_every", no_default, 1, largest_count, "steps between evaluations"),
      integer("measure.log_every", no_default, 1, largest_count, "steps between printed lines"),
      seconds("measure.cooldown_seconds", "0", 0, "rest between repeats"),
      seconds("measure.timeout_seconds", "3600", PB_OPTION_EXCLUDES_MINIMUM, "with no progress"),
      plain(PB_VALUE_PATH, "weights.load", no_default, "a safetensors file to start from"),
      plain(PB_VALUE_TEXT, "weights.save", no_default, "a file name in the case's folder"),
  };
  return keys;
}

const OptionSchema* find_option(std::span<const OptionSchema> options, std::string_view name) {
  const auto found = std::ranges::find(options, name, &OptionSchema::name);
  return found == options.end() ? nullptr : &*found;
}

std::string_view rivals_of(std::string_view key) {
  if (key == "measure.seconds" || key == "measure.steps" || key == "measure.epochs") {
    return "seconds, steps and epochs";
  }
  const bool bounds = key == "measure.until.at_least" || key == "measure.until.at_most";
  return bounds ? "at_least and at_most" : "";
}

}  // namespace plugbench
