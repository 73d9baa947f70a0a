#include <doctest/doctest.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/host/results/disturbance.hpp"
#include "core/host/results/results_file.hpp"
#include "core/host/results/summary.hpp"
#include "core/tools/read_results/read_results.hpp"
#include "tests/support/temporary_folder.hpp"

namespace plugbench {
namespace {

// Each repeat takes 10 steps of 4 samples in 2 seconds.
CaseResult case_of(size_t repeats) {
  CaseResult result{.config = {.batch_size = 4}, .status = Status::ok};
  result.repeats.assign(
      repeats, {.steps = 10, .samples = 40, .seconds = 2, .step_seconds = std::vector(10, 0.2)});
  return result;
}

CaseResult summarized(CaseResult result) {
  summarize(result, {});
  return result;
}

bool mentions(const CaseResult& summary, const std::string& part) {
  return std::ranges::any_of(
      summary.notes, [&](const std::string& note) { return note.find(part) != std::string::npos; });
}

TEST_CASE("a time to target drops the fastest and the slowest and a miss is the slowest") {
  constexpr double miss = -1;
  const auto mean = [](const std::vector<double>& times) {
    CaseResult result = case_of(times.size());
    for (size_t i = 0; i < times.size(); ++i) {
      Repeat& repeat = result.repeats[i];
      if (times[i] == miss) {
        repeat.unmeasured[target_seconds_key] = "never";
      } else {
        repeat.metrics[target_seconds_key] = times[i];
      }
    }
    const Metrics metrics = summarized(result).metrics;
    return metrics.contains(target_seconds_key) ? metrics.at(target_seconds_key) : miss;
  };
  CHECK(mean({7}) == 7);
  CHECK(mean({1, 4}) == 2.5);
  CHECK(mean({90, 1, 3, 8, 4}) == 5);
  CHECK(mean({9, 1, 3, 6, miss}) == 6);
  CHECK(mean({miss, 1, 3, 6, miss}) == miss);
}

TEST_CASE("achieved FLOP/s and the layers' times follow from the plan and the repeats") {
  CaseResult result = case_of(2);
  result.plan = Plan{.kernels = {{"a", "forward", "", 300, 0, 100}, {"b", "update", "", 100}}};
  result.repeats[0].layer_seconds = {1, 2};
  result.repeats[1].layer_seconds = {3, 6};
  result.repeats[0].verified = true;
  const CaseResult summary = summarized(result);
  CHECK(summary.achieved_flops == 2000);
  CHECK(summary.layers.at(0).seconds == 2);
  CHECK(summary.layers.at(1).seconds == 4);
  CHECK(summary.verified == true);
  result.status = Status::wrong;
  CHECK_FALSE(summarized(result).achieved_flops);
  CHECK(summarized(result).verified == false);
}

TEST_CASE("tokens a second and utilisation are means with intervals, over all replicas' peaks") {
  CaseResult result = case_of(2);
  result.config.replicas = 2;
  result.plan = Plan{.forward_macs = 50, .sample_tokens = 10};
  result.repeats[0].metrics[token_rate_key] = 190;
  result.repeats[1].metrics[token_rate_key] = 210;
  result.repeats[1].unmeasured["roof"] = result.repeats[0].unmeasured["roof"] = "too short";
  CaseResult summary = summarized(result);
  CHECK(summary.metrics.at("tokens_per_second") == 200);
  // Student's t is 12.706 for one degree of freedom.
  CHECK(summary.metrics_ci95.at("tokens_per_second")[1] == doctest::Approx(327.062));
  CHECK(summary.unmeasured.at(utilization_key) == "the device's peak is not known: too short");
  result.repeats[1].roof = Roof{10'000, 1};
  summary = summarized(result);
  CHECK(summary.metrics.at("model_flops_utilization") == doctest::Approx(6 * 50 * 20 / 20'000.0));
  CHECK(summary.metrics_ci95.at(utilization_key)[1] == doctest::Approx(0.3 * 327.062 / 200));
  result.config.phase = PB_PHASE_INFER;
  CHECK(summarized(result).metrics.at(utilization_key) == doctest::Approx(0.1));
  result.plan->kernels = {{"a", "forward", "", 1e9}};
  CHECK_FALSE(summarized(result).metrics.contains(utilization_key));
}

TEST_CASE("generation's percentiles pool the repeats, and its figures come back from the file") {
  CaseResult result = case_of(2);
  result.config = {.id = "a", .model = {"net"}, .batch_size = 4, .phase = PB_PHASE_GENERATE};
  result.plan = Plan{.sample_tokens = 10, .new_tokens = 1};
  for (size_t index = 0; index < 2; ++index) {
    Repeat& repeat = result.repeats[index];
    HistogramBuilder times;
    for (size_t step = 0; step < 100; ++step) {
      times.add(static_cast<double>(100 * index + step + 1));
    }
    repeat.token_histograms[first_token_p99_key] = times.histogram();
    repeat.metrics[prefill_rate_key] = index == 0 ? 190 : 210;
    repeat.unmeasured[decode_rate_key] = "none";
  }
  testing::TemporaryFolder folder;
  const std::string text = results_text({.cases = {summarized(result)}});
  CHECK(parse_json(text)["cases"][0]["metrics"].at("decode_tokens_per_second").is_null());
  const CaseResult read = read_results(folder.write("results.json", text)).cases.at(0);
  CHECK(read.config.phase == PB_PHASE_GENERATE);
  CHECK(read.sample_tokens == 10);
  CHECK(read.new_tokens == 1);
  CHECK(read.metrics.at("first_token_p99_seconds") == doctest::Approx(198.01).epsilon(0.001));
  CHECK(read.metrics_ci95.at(prefill_rate_key)[0] == doctest::Approx(72.938));
  CHECK_FALSE(read.unmeasured.contains(utilization_key));
}

TEST_CASE("latencies pool the steps of inference, with intervals from the repeats' own") {
  CaseResult result = case_of(2);
  result.config = {.id = "a", .model = {"net"}, .batch_size = 4, .phase = PB_PHASE_INFER};
  CHECK(mentions(summarized(result), "the slowest of 20 steps"));
  for (size_t index = 0; index < 2; ++index) {
    Repeat& repeat = result.repeats[index];
    repeat.steps = 101;
    repeat.step_seconds.resize(101);
    std::iota(repeat.step_seconds.begin(), repeat.step_seconds.end(), index == 0 ? 100 : 201);
  }
  testing::TemporaryFolder folder;
  const std::string text = results_text({.cases = {summarized(result)}});
  const CaseResult read = read_results(folder.write("results.json", text)).cases.at(0);
  CHECK_FALSE(mentions(read, "the slowest"));
  CHECK(read.metrics.at("p50_latency") == 200.5);
  CHECK(read.metrics.at("p99_latency") == doctest::Approx(298.99));
  CHECK(read.repeats.at(0).metrics.at("p99_latency") == doctest::Approx(199));
  CHECK(read.repeats.at(1).metrics.at("p50_latency") == 251);
  // Student's t for one degree of freedom, times the root of (99.99^2 + 1.01^2) / 2.
  CHECK(read.metrics_ci95.at("p99_latency")[1] == doctest::Approx(298.99 + 12.7062 * 70.7072));
  result.config.phase = PB_PHASE_TRAIN;
  CHECK_FALSE(summarized(result).metrics.contains("p50_latency"));
}

TEST_CASE("FLOPs that the device cannot have done are not published") {
  CaseResult result = case_of(1);
  result.config.device.backend = "cpu";
  Repeat& repeat = result.repeats[0];
  repeat.verified = true;
  repeat.layer_seconds = {0.19, 0.01};
  repeat.roof = Roof{1e9, 1e9};
  const auto with_claims = [&](double first, double executed, double second) {
    result.plan =
        Plan{.kernels = {{"a", "forward", "", first, 0, executed}, {"b", "forward", "", second}}};
    return summarized(result);
  };
  // A fast algorithm is judged by what it executes.
  CHECK(with_claims(4e8, 1e8, 0).achieved_flops == 2e9);

  const CaseResult whole_step = with_claims(4e8, 0, 0);
  CHECK_FALSE(whole_step.achieved_flops);
  CHECK(whole_step.unmeasured.at("achieved_flops").starts_with("a step claims 2.000 GFLOP/s"));

  const CaseResult one_layer = with_claims(1e6, 0, 1e8);
  CHECK_FALSE(one_layer.achieved_flops);
  CHECK(mentions(one_layer, "layer 'b' claims 10.00 GFLOP/s"));
  CHECK(one_layer.layers[0].flops == 1e6);
  CHECK(one_layer.layers[1].flops == 0);
  CHECK(one_layer.verified == true);

  repeat.roof.reset();
  const CaseResult impossible = with_claims(1e6, 0, 1e13);
  CHECK_FALSE(impossible.achieved_flops);
  CHECK_FALSE(impossible.verified.has_value());
  CHECK(mentions(impossible, "not verified: layer 'b' claims"));

  repeat.metrics["miscounted_layers"] = 1;
  CHECK_FALSE(with_claims(1e6, 0, 1e6).achieved_flops);
}

TEST_CASE("the loss and the evaluated metrics come from the repeat that saves the weights") {
  CaseResult result = case_of(2);
  result.repeats[0].metrics = {{"loss", 1}, {"accuracy", 0.5}};
  result.repeats[0].evaluations = {{.metrics = {{"accuracy", 0.5}}}};
  result.repeats[1].metrics = {{"loss", 3}, {"accuracy", 0.9}, {"psnr", 7}};
  result.repeats[1].evaluations = {{.metrics = {{"accuracy", 0.9}, {"psnr", 7}}}};
  CHECK(summarized(result).metrics == Metrics{{"loss", 1}, {"accuracy", 0.5}});
}

TEST_CASE("what could not be read is null with its reason and a busy device is a note") {
  CaseResult result = case_of(1);
  Repeat& repeat = result.repeats[0];
  repeat.unmeasured["joules_per_sample"] = "no meter";
  repeat.disturbance.device_throttled_seconds = 0.01;
  repeat.disturbance.other_device_processes = 0;
  const std::string text = case_text(summarized(result));
  CHECK(text.find(R"("metrics": {"joules_per_sample":null})") < text.find("\"repeats\": ["));
  CHECK(text.find(R"("unmeasured": {"joules_per_sample":"no meter"})") <
        text.find("\"repeats\": ["));
  CHECK_FALSE(mentions(summarized(result), "device"));
  repeat.disturbance.device_throttled_seconds = 0.5;
  repeat.disturbance.other_device_processes = 2;
  CHECK(mentions(summarized(result), "in up to 25.0% of the timed steps"));
  CHECK(mentions(summarized(result), "using the device, up to 2 at a time"));
}

// Keeps only the first `kept` times in full, as a worker does.
Repeat repeat_of(const std::vector<double>& steps, size_t kept) {
  Repeat repeat;
  HistogramBuilder builder;
  for (const double seconds : steps) {
    builder.add(seconds);
    repeat.seconds += seconds;
  }
  repeat.steps = repeat.samples = std::ssize(steps);
  repeat.step_seconds.assign(steps.begin(), steps.begin() + static_cast<ptrdiff_t>(kept));
  repeat.step_histogram = builder.histogram();
  return repeat;
}

CaseResult case_with(std::vector<Repeat> repeats) {
  return {.status = Status::ok, .repeats = std::move(repeats)};
}

TEST_CASE("step quantiles are exact where every time was kept and cover all steps where not") {
  const auto steps = [](size_t kept) {
    return summarized(case_with({repeat_of({1, 2, 3}, 3), repeat_of({4, 20}, kept)}))
        .step_seconds.value_or(StepSeconds{});
  };
  CHECK(steps(2).p50 == 3);
  CHECK(steps(2).p95 == doctest::Approx(4 + 0.8 * 16));
  CHECK(steps(1).mean == 6);
  CHECK(steps(1).p95 == doctest::Approx(4 + 0.8 * 16).epsilon(1e-3));
}

TEST_CASE("each repeat is one observation and memory is the largest peak") {
  CaseResult result = case_with({repeat_of({1}, 1), repeat_of({0.25, 0.25}, 2)});
  result.repeats[0].peak_memory_bytes.host = 9;
  result.repeats[1].peak_memory_bytes.host = 5;
  result.repeats[0].metrics = {{"loss", 3}, {"wait", 0.25}};
  result.repeats[1].metrics = {{"loss", 2}, {"wait", 0.75}};
  const CaseResult summary = summarized(result);
  CHECK(summary.samples_per_second.value_or(Interval{}).mean == 2.5);
  CHECK(summary.peak_memory_bytes.host == 9U);
  CHECK(summary.metrics == Metrics{{"loss", 3}, {"wait", 0.5}});

  result.status = Status::timeout;
  CHECK_FALSE(summarized(result).samples_per_second);
}

TEST_CASE("results hold no NaN and no bytes that are not UTF-8") {
  CaseResult result = case_with({repeat_of({1}, 1)});
  result.error = "bad \xff byte";
  result.repeats[0].evaluations = {
      {7, std::nullopt, 1, {{"psnr", std::numeric_limits<double>::infinity()}, {"step", 0.5}}}};
  const std::string text = case_text(summarized(result));
  CHECK(text.find(R"("bad \ufffd byte")") != std::string::npos);
  CHECK(text.find(R"({"step":7,"epoch":null,"seconds":1.0,"psnr":null,"metric_step":0.5})") !=
        std::string::npos);
}

TEST_CASE("summarizing again changes nothing") {
  CaseResult result = case_of(2);
  result.plan = Plan{.kernels = {{"a", "forward", "", 1e30}}};
  result.repeats[0].notes = {"a note"};
  CHECK(case_text(summarized(summarized(result))) == case_text(summarized(result)));
}

Results written_and_read(const CaseResult& result, const std::string& without_key = "") {
  Json json = Json::parse(
      results_text({.environment = environment_of({.cpu = "chip"}), .cases = {result}}));
  json["cases"][0].erase(without_key);
  testing::TemporaryFolder folder;
  return read_results(folder.write("results.json", json.dump()));
}

TEST_CASE("what is written reads back the same") {
  CaseResult result = case_of(2);
  result.config.id = "net seed=1 device=cpu";
  result.config.swept = {{"seed", "1"}, {"device", "cpu"}};
  result.config.model.type = "net";
  result.plan = Plan{.parameters = 7, .fields = {{"input", {2, 3}}}, .kernels = {{"a", "forward"}}};
  result.repeats[0].replicas = {{"here", 1, 0.1}, {"there"}};
  result.repeats[0].evaluations = {{5, 1, 0.5, {{"metrics", 0.25}}}};
  result.repeats[1].unmeasured["joules_per_sample"] = "no meter";
  summarize(result, {});
  Results read = written_and_read(result);
  CHECK(read.environment.facts == environment_of({.cpu = "chip"}).facts);
  CaseResult& one = read.cases.at(0);
  CHECK(one.settings == result.settings);
  CHECK(one.config.swept == result.config.swept);
  one.config = result.config;
  CHECK(case_text(one) == case_text(result));
}

TEST_CASE("disturbances have their own key, and a file that lists none is judged by its notes") {
  CaseResult result = case_of(1);
  result.config.model.type = "net";
  result.repeats[0].notes = {"other processes are what this plugin writes about"};
  result.repeats[0].disturbance.thermal_throttlings = 1;
  summarize(result, {});
  REQUIRE(result.disturbances.size() == 1);
  CHECK(written_and_read(result).cases.at(0).disturbances == result.disturbances);
  CHECK(written_and_read(result, "disturbances").cases.at(0).disturbances.size() == 2);
  result.disturbances.clear();
  CHECK(written_and_read(result).cases.at(0).disturbances.size() == 2);
}

Machine with_cpus(std::vector<int32_t> cpus) {
  return {.allowed_cpus = std::move(cpus)};
}

Disturbance disturbance_between(const Counters& before, const Counters& after, double seconds,
                                double own_cpu_seconds) {
  Disturbance found;
  record_disturbance(found, before, after, seconds, own_cpu_seconds);
  return found;
}

// The notes of a case whose repeats were disturbed in these ways.
std::vector<std::string> notes_on(const Machine& machine, int32_t threads,
                                  const std::vector<Disturbance>& spans) {
  CaseResult result = case_of(spans.size());
  result.config.threads = threads;
  for (size_t i = 0; i < spans.size(); ++i) {
    result.repeats[i].disturbance = spans[i];
  }
  summarize(result, machine);
  return result.notes;
}

TEST_CASE("replicas are judged on the CPUs that they were given, with their own time left out") {
  const Machine machine = with_cpus({0});
  Counters after;
  after.total_seconds = 10;
  after.busy_seconds = 10;
  after.busy_seconds_by_cpu = {{0, 10}, {2, 10}, {3, 10}};
  const auto judge = [&](const std::vector<CpuUse>& replicas, int32_t threads) {
    Disturbance found;
    record_disturbance(found, {}, after, 10, 0.1, replicas, "here", threads);
    return found;
  };
  const Disturbance apart = judge({{"here", {2}, 10}, {"here", {3}, 9}, {"there", {2}, 10}}, 1);
  CHECK(apart.other_busy_cores.value_or(0) == doctest::Approx(0.1));
  CHECK(notes_on(machine, 2, {apart}).empty());

  const Disturbance crowded = judge({{"here", {2, 3}, 20}, {"there", {5}, 9}}, 2);
  CHECK(notes_on(machine, 2, {crowded}).at(0).starts_with("2 threads share 1 usable"));
  const Disturbance overlapping = judge({{"here", {2, 3}, 10}, {"here", {3, 4}, 10}}, 2);
  CHECK(notes_on(machine, 4, {overlapping}).at(0).starts_with("4 threads share 3 usable"));
  CHECK_FALSE(judge({{"there", {2}, 10}}, 1).other_busy_cores);
}

TEST_CASE("steal and other load are counted on the allowed CPUs only") {
  REQUIRE(sysconf(_SC_CLK_TCK) == 100);
  const Machine machine = with_cpus({1});
  testing::TemporaryFolder root;
  root.write("proc/stat",
             "cpu  9 9 9 9 9 9 9 9\ncpu0 0 0 0 0 0 0 0 0\ncpu1 50 0 0 70 0 0 0 5 0 0\n");
  const Counters before = read_counters(machine, root.path());
  root.write("proc/stat",
             "cpu  7 7 7 7 7 7 7 7\ncpu0 0 0 0 0 0 0 0 999\ncpu1 750 0 100 170 0 0 0 105 0 0\n");
  const Disturbance found = disturbance_between(before, read_counters(machine, root.path()), 10, 6);
  CHECK(found.steal_fraction.value_or(0) == doctest::Approx(0.1));
  CHECK(found.other_busy_cores.value_or(0) == doctest::Approx(0.2));
  CHECK_FALSE(found.throttled_seconds);
  CHECK_FALSE(disturbance_between({}, {}, 10, 6).steal_fraction);
}

TEST_CASE("thermal throttling is counted on the allowed CPUs where the system counts it") {
  const Machine machine = with_cpus({1});
  testing::TemporaryFolder root;
  const Counters absent = read_counters(machine, root.path());
  const auto counters_at = [&](const std::string& file, const char* count) {
    root.write("sys/devices/system/cpu/" + file + "_throttle_count", count);
    return read_counters(machine, root.path());
  };
  const Counters before = counters_at("cpu1/thermal_throttle/core", "4\n");
  const Counters elsewhere = counters_at("cpu0/thermal_throttle/core", "9\n");
  const Counters hot = counters_at("cpu1/thermal_throttle/package", "3\n");
  CHECK_FALSE(disturbance_between(absent, absent, 1, 1).thermal_throttlings);
  CHECK(notes_on(machine, 1, {disturbance_between(before, elsewhere, 1, 1)}).empty());
  const Disturbance found = disturbance_between(before, hot, 1, 1);
  CHECK(found.thermal_throttlings == 3);
  CHECK(notes_on(machine, 1, {found}).at(0).ends_with("(thermal throttling)"));
}

TEST_CASE("only a disturbance that could move the result is flagged") {
  const Machine machine = with_cpus({0, 1, 2, 3});
  const auto notes = [&](int32_t threads, double seconds, Disturbance span) {
    span.seconds = seconds;
    std::string all;
    for (const std::string& note : notes_on(machine, threads, {Disturbance{.seconds = 10}, span})) {
      all += note;
    }
    return all;
  };
  CHECK(notes(4, 10, {0.005, 0.1, 0}).empty());
  CHECK(notes(2, 10, {0, 2, 0}).empty());
  CHECK(notes(4, 0.02, {0.5, 4, 0}).empty());
  CHECK(notes(4, 10, {0.07, 0, 0}).starts_with("the hypervisor took up to 7%"));
  CHECK(notes(4, 10, {0, 2, 0}).starts_with("other processes took up to 50%"));
  CHECK(notes(4, 10, {0, 0, 8}).ends_with("20% of the time"));
  CHECK(notes(5, 10, {}).starts_with("5 threads share 4"));
}

}  // namespace
}  // namespace plugbench
