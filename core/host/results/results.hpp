// All that a run has found so far. The structs mirror results.json; see docs/reference/results.md.
// Text that was read from a file can be anything, so each view must escape it.
#pragma once

#include <boost/describe/enum.hpp>
#include <plugbench/model.hpp>

#include "core/base/numeric/durations.hpp"
#include "core/base/numeric/timeline.hpp"
#include "core/base/stats/stats.hpp"
#include "core/base/system/machine/counters.hpp"
#include "core/host/experiment_schema/case.hpp"

namespace plugbench {

using Properties = std::map<std::string, std::string>;
using Metrics = std::map<std::string, double>;

// Which values of a metric are the better ones.
BOOST_DEFINE_ENUM_CLASS(Direction, higher, lower)
using Directions = std::map<std::string, Direction>;

inline std::optional<double> number_at(const Metrics& metrics, const std::string& name) {
  const auto found = metrics.find(name);
  return found != metrics.end() ? std::optional(found->second) : std::nullopt;
}

inline constexpr const char* slowdown_key = "slowdown";
// The metrics of a model that counts tokens.
inline constexpr const char* token_rate_key = "tokens_per_second";
inline constexpr const char* utilization_key = "model_flops_utilization";
inline constexpr const char* first_token_key = "first_token_seconds";
inline constexpr const char* prefill_rate_key = "prefill_tokens_per_second";
inline constexpr const char* decode_rate_key = "decode_tokens_per_second";
inline constexpr const char* first_token_p99_key = "first_token_p99_seconds";
inline constexpr const char* output_token_p99_key = "output_token_p99_seconds";
// Of a step of inference, in seconds.
inline constexpr const char* p50_latency_key = "p50_latency";
inline constexpr const char* p99_latency_key = "p99_latency";

BOOST_DEFINE_ENUM_CLASS(Status, ok, pending, unsupported, failed, diverged, missed_target, wrong,
                        oom, crashed, timeout)

std::string name_of(Status status);

// The device's measured peak rates, which make its roofline.
struct Roof {
  double flops_per_second = 0;
  double bytes_per_second = 0;
  std::optional<double> read_bytes_per_second;  // of a kernel that writes nothing; for generation
};

struct PeakMemory {
  std::optional<uint64_t> host;
  std::optional<uint64_t> device;
};

struct Evaluation {
  int64_t step = 0;
  std::optional<int64_t> epoch;  // counts from 1; set at the end of an epoch
  double seconds = 0;            // timed so far
  Metrics metrics;               // the evaluator's, and "mean_loss" since the last evaluation
};

// One replica's part in a repeat. The times are means for a step.
struct ReplicaTimes {
  std::string host;
  std::optional<int64_t> gpu;
  double step_seconds = 0;           // of its own work
  double waiting_seconds = 0;        // for the others and for averages: the rest of a whole step
  double communication_seconds = 0;  // in which an average was under way
  uint64_t peak_host_bytes = 0;
};

// What else used or slowed the hardware during a repeat. What cannot be read is absent, never 0.
struct Disturbance {
  std::optional<double> steal_fraction;
  std::optional<double> other_busy_cores;
  std::optional<double> throttled_seconds;
  std::optional<double> thermal_throttlings;
  std::optional<double> device_throttled_seconds;  // the worker sets this one and the next
  std::optional<double> other_device_processes;

  // The rest is not in the file.
  double seconds = 0;                   // for which the CPUs were watched
  std::optional<int32_t> replica_cpus;  // those of the replicas on this machine, if there are any
  std::optional<Crowding> crowding;     // of the replicas
};

// What one worker measured.
struct Repeat {
  int64_t steps = 0;
  int64_t samples = 0;  // above 0 where the case is ok
  double seconds = 0;   // likewise
  int64_t warmup_steps = 0;
  uint64_t seed = 0;
  Metrics setup_seconds;
  Metrics load_seconds;
  PeakMemory peak_memory_bytes;
  Metrics metrics;
  Properties unmeasured;  // the reason for each figure that could not be had
  Properties properties;
  std::vector<ReplicaTimes> replicas;  // by rank; empty for one
  Disturbance disturbance;
  std::vector<double> layer_seconds;  // for each of the case's layers, or for none
  std::vector<double> step_seconds;   // the first 10,000
  std::vector<double> losses;         // the same; NaN where the file has null
  std::vector<Evaluation> evaluations;
  Timeline timeline;  // of all the timed steps

  // The file has the rest only as it is summarised in the case.
  Histogram step_histogram;            // of all step times
  bool verified = false;               // kernels, optimizer and loss agreed with an oracle
  std::vector<std::string> unchecked;  // each part that met no independent oracle, and why
  std::optional<double> unprofiled_step_seconds;  // of plain steps, in turns with a long profile's
  std::optional<Roof> roof;
  Properties artifacts;  // file names in the artifact folder
  std::vector<std::string> notes;
  std::vector<std::string> loaded_libraries;
  std::map<std::string, Histogram> token_histograms;  // by the metric that is their 99th percentile
  Directions metric_directions;
};

// What a worker finds out about a case before it allocates anything large.
struct Plan {
  ComponentChoice model;    // with `classes` resolved
  ComponentChoice dataset;  // with the `shape` and `classes` that it took from the model
  int64_t parameters = 0;
  int64_t forward_macs = 0;
  std::vector<pb::TensorInfo> fields;  // shapes without the batch
  int64_t samples = 0;                 // in the split that the steps read
  uint64_t memory_bytes = 0;           // on the device: the model and its input buffers
  uint64_t available_bytes = 0;
  std::vector<pb::KernelInfo> kernels;
  int64_t sample_tokens = 0;
  int64_t new_tokens = 0;  // 0 unless the case generates
  std::vector<pb::TensorInfo> outputs;
  uint64_t host_bytes = 0;  // the same as `memory_bytes` where the device is the host's CPU
  uint64_t available_host_bytes = 0;  // this replica's share
  bool has_own_memory = false;        // the device has
};

struct Tuned {
  Properties choices;
  double seconds = 0;
};

// One kernel of a step. Several can have the same name and pass.
struct LayerResult {
  std::string name;
  std::string pass;
  std::string implementation;
  double flops = 0;
  std::optional<double> executed_flops;
  double bytes = 0;
  std::optional<double> seconds;
};

struct StepSeconds {
  double mean = 0;
  double p50 = 0;
  double p95 = 0;
  double p99 = 0;
};

struct VerificationResult {
  std::vector<std::string> unchecked;
};

struct DataDescription {
  int64_t samples = 0;
  std::map<std::string, pb::Shape> shapes;
  Properties fingerprints;
};

struct CaseResult {
  // A run sets the members down to `repeats`, and `summarize` computes the rest from them.
  // Of `config`, reading a file fills only id, swept, model.type, batch_size, replicas and phase,
  // since another version may have other keys. `settings` has them all.
  Case config;
  Status status = Status::pending;  // ok once every repeat is in
  std::string error;
  Properties device;
  Properties artifacts;      // relative to the run's folder, without `..`
  std::optional<Plan> plan;  // these three are not in the file
  std::optional<Tuned> tuned;
  Properties data_fingerprints;  // by the dataset's option that holds the path
  std::vector<Repeat> repeats;

  Properties settings;  // the file's `config` as text by dotted key, without the nulls
  std::optional<bool> verified;
  VerificationResult verification;
  std::optional<int64_t> parameters;
  std::optional<int64_t> forward_macs;
  std::optional<int64_t> sample_tokens;
  std::optional<int64_t> new_tokens;
  std::optional<uint64_t> planned_memory_bytes;
  std::optional<Interval> samples_per_second;  // exactly where the status is ok
  std::optional<StepSeconds> step_seconds;
  std::optional<double> achieved_flops;
  std::optional<Roof> roof;
  PeakMemory peak_memory_bytes;
  Metrics metrics;
  std::map<std::string, std::array<double, 2>> metrics_ci95;  // of latencies and token rates
  Properties unmeasured;
  Metrics setup_seconds;
  Metrics load_seconds;
  std::vector<ReplicaTimes> replicas;
  std::vector<std::string> notes;
  std::vector<std::string> disturbances;  // the notes that tell of an outside cause of slowness
  std::optional<DataDescription> data;
  std::vector<LayerResult> layers;
  std::vector<std::string> loaded_libraries;
  Directions metric_directions;  // as plugins gave them
};

struct UsedPlugin {
  std::string name;
  std::string version;
  std::string path;
  std::string sha256;
};

struct Environment {
  Machine machine;   // reading a file fills only its `variables`
  Properties facts;  // the file's other keys: plugbench, host, cpu, cgroup.cpu_cores and so on
  std::vector<Properties> gpus;
  Properties libraries;
  std::vector<UsedPlugin> plugins;
};

struct Results {
  std::filesystem::path file;  // that they were read from, if they were
  std::string name;
  std::string started;  // ISO 8601, in UTC
  bool quick = false;
  std::vector<std::string> notes;
  Environment environment;
  std::vector<CaseResult> cases;  // at least one
};

}  // namespace plugbench
