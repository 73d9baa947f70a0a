#include <cmath>

#include "core/base/text/refusal.hpp"
#include "tests/tools/compare/made_up.hpp"
#include "tests/tools/terminal_text.hpp"

using namespace testing;

namespace {

CaseResult around(double seconds, double spread = 0.002, const std::string& id = "case") {
  std::vector<double> times;
  for (const int offset : {-2, -1, 0, 1, 2}) {
    times.push_back(seconds * std::exp(offset * spread));
  }
  return timed_case(id, times);
}

struct Kernel {
  std::string name;
  std::string pass;
  double seconds;
  std::string implementation = "plain";
};

CaseResult profiled(const std::vector<Kernel>& kernels, double other_seconds = 0) {
  double total = other_seconds;
  for (const Kernel& kernel : kernels) {
    total += kernel.seconds;
  }
  CaseResult result = around(total);
  for (const Kernel& kernel : kernels) {
    result.layers.push_back({kernel.name, kernel.pass, kernel.implementation});
    for (Repeat& repeat : result.repeats) {
      repeat.layer_seconds.push_back(kernel.seconds * repeat.seconds / total);
    }
  }
  return result;
}

std::string names_of(const std::vector<LayerChange>& layers) {
  std::string names;
  for (const LayerChange& layer : layers) {
    names += (names.empty() ? "" : ", ") + layer.name + " " + layer.pass;
    for (const std::string& other : layer.fused_with) {
      names += " + " + other;
    }
  }
  return names;
}

std::string blamed(const CaseResult& baseline, const CaseResult& candidate) {
  const CaseComparison one = compared(baseline, candidate);
  REQUIRE(one.verdict == Verdict::slower);
  return names_of(one.slowdown.value_or(Slowdown{}).layers);
}

bool says(const CaseResult& baseline, const CaseResult& candidate, const std::string& words) {
  return unwrapped(comparison_text(compare_runs({run_of({baseline})}, run_of({candidate}), {})))
             .find(words) != std::string::npos;
}

CaseResult card(int index, double seconds, const std::string& model = "net") {
  const std::string device = "cuda:" + std::to_string(index);
  CaseResult result = around(seconds, 0.002, model + " device=" + device);
  result.config.model.type = model;
  result.config.swept = {{"device", device}};
  result.settings = {{"device", device}};
  result.device = {{"uuid", "GPU-" + std::to_string(index)}, {"pci_width", "16"}};
  return result;
}

std::string verdicts_of(const Comparison& comparison) {
  std::string words;
  for (const CaseComparison& one : comparison.cases) {
    words += (words.empty() ? "" : " ") + name_of(one.verdict);
  }
  return words;
}

}  // namespace

TEST_CASE("the verdict is where the whole interval lies against the threshold") {
  const CaseResult base = around(1);
  CHECK(compared(base, around(1.04)).verdict == Verdict::slower);
  CHECK(compared(base, around(1.032)).verdict == Verdict::inconclusive);
  CHECK(compared(base, around(1.028)).verdict == Verdict::inconclusive);
  CHECK(compared(base, around(1.02)).verdict == Verdict::pass);
  CHECK(compared(base, around(0.97)).verdict == Verdict::pass);
  CHECK(compared(base, around(0.96)).verdict == Verdict::faster);
  CHECK(compared(base, around(1.04), {.threshold = 0.05}).verdict == Verdict::pass);
  CHECK(compared(around(1, 0), around(1.03, 0)).verdict == Verdict::pass);
  CHECK(compared(base, timed_case("case", {9})).verdict == Verdict::inconclusive);
  CHECK(compared(timed_case("case", {9}), base).verdict == Verdict::inconclusive);

  // Each side's logarithms have a standard error of 0.002 * sqrt(0.5); t for 8 degrees is 2.306.
  const CaseComparison one = compared(base, around(2));
  CHECK(interval_of(one)[0] == doctest::Approx(2 * std::exp(-0.002 * 2.306004) - 1));
  CHECK(one.baseline.value_or(0) == doctest::Approx(8));
  CHECK(one.candidate.value_or(0) == doctest::Approx(4));
}

TEST_CASE("five cases share the chance of a false alarm") {
  std::vector<CaseResult> cases;
  for (const char* id : {"a", "b", "c", "d", "e"}) {
    cases.push_back(around(1, 0.002, id));
  }
  const Comparison comparison = compare_runs({run_of(cases)}, run_of(cases), {});
  CHECK(comparison.confidence == doctest::Approx(0.99));
  CHECK(std::log1p(interval_of(comparison.cases[4])[1]) / 0.002 == doctest::Approx(3.355387));
}

TEST_CASE("an interval of any width stays a number and keeps to its column") {
  const CaseResult wild = timed_case("case", {1e-29, 1e29});
  const CaseResult steady = timed_case("case", {1, 1});
  CHECK(std::isfinite(interval_of(compared(steady, wild))[1]));
  CHECK(says(steady, wild, "-100.0% to +10,000% or more"));
}

TEST_CASE("the repeats that are said to settle a case do") {
  const auto with_repeats = [](double seconds, int64_t count) {
    // Evenly spaced, and with a deviation of 0.04 whatever their number.
    const auto n = static_cast<double>(count);
    std::vector<double> times(count);
    for (int64_t i = 0; i < count; ++i) {
      times[i] = seconds * std::exp(0.04 * (static_cast<double>(i) - (n - 1) / 2) /
                                    std::sqrt(n * (n + 1) / 12));
    }
    return timed_case("case", times);
  };
  const auto at = [&](int64_t count) {
    return compared(with_repeats(1, count), with_repeats(1.06, count));
  };
  const int64_t needed = at(5).repeats_needed.value_or(0);
  REQUIRE(needed > 5);
  CHECK(at(needed).verdict == Verdict::slower);
  // The advice allows for a spread that five repeats understate.
  CHECK(at(needed * 2 / 3).verdict == Verdict::slower);
  CHECK(at(needed / 3).verdict == Verdict::inconclusive);
}

TEST_CASE("time to a target drops the fastest and the repeat that never arrived") {
  const auto arriving = [](const std::vector<double>& seconds, const char* target = "0.9") {
    CaseResult result = around(1);
    result.settings["measure.until.at_least"] = target;
    for (size_t i = 0; i < seconds.size(); ++i) {
      result.repeats[i].metrics["seconds_to_target"] = seconds[i];
    }
    return result;
  };
  const CompareOptions options{.metric = "seconds_to_target"};
  const CaseResult base = arriving({10, 10.1, 9.9, 1, 90});
  const CaseComparison one = compared(base, arriving({20, 2, 20.2, 19.8}), options);
  CHECK(one.verdict == Verdict::slower);
  CHECK(one.change.value_or(0) == doctest::Approx(1));
  CHECK_THROWS_AS(compared(base, around(1), options), Refusal);
  CHECK_THROWS_AS(compared(base, arriving({1, 1, 1, 1, 1}, "0.5"), options), Refusal);
  CHECK(compared(base, arriving({}, "0.5")).verdict == Verdict::pass);
}

TEST_CASE("peak memory is the device's where both sides have one") {
  const auto using_bytes = [](const PeakMemory& memory) {
    CaseResult result = around(1);
    result.peak_memory_bytes = memory;
    for (Repeat& repeat : result.repeats) {
      repeat.peak_memory_bytes = memory;
    }
    return result;
  };
  const CompareOptions options{.metric = "peak_memory"};
  const CaseResult base = using_bytes({100, 1000});
  CHECK(compared(base, using_bytes({50, 1100}), options).verdict == Verdict::slower);
  CHECK(compared(base, using_bytes({50}), options).verdict == Verdict::faster);
}

TEST_CASE("the layer that was slowed is the one that is named") {
  const std::vector<Kernel> kernels{{"big", "forward", 50},
                                    {"small", "forward", 1},
                                    {"small", "backward", 1},
                                    {"big", "backward", 50},
                                    {"big", "backward", 5}};
  for (size_t i = 0; i < kernels.size(); ++i) {
    std::vector<Kernel> slowed = kernels;
    slowed[i].seconds += 10;
    CHECK(blamed(profiled(kernels), profiled(slowed)) == kernels[i].name + " " + kernels[i].pass);
  }

  std::vector<Kernel> slowed = kernels;
  slowed[1] = {"small", "forward", 11, "careless"};
  CaseResult interrupted = profiled(slowed);
  interrupted.repeats[2].layer_seconds[0] *= 4;
  CHECK(blamed(profiled(kernels), interrupted) == "small forward");
  CHECK(says(profiled(kernels), interrupted,
             "small forward adds 10.00 s, from 1.000 s to 11.00 s; it ran as 'plain' and now runs "
             "as 'careless'"));

  CHECK(blamed(profiled(kernels), profiled(kernels, 30)).empty());
  CHECK(says(profiled(kernels), profiled(kernels, 30), "outside the layers"));
  CHECK(says(around(1), profiled(kernels), "no times for its layers"));
}

TEST_CASE("kernels that fusion splits or merges are matched as one") {
  const CaseResult fused = profiled({{"fc1", "forward", 10, "gemm + relu"},
                                     {"fc2", "forward", 10},
                                     {"fc2", "backward_weights", 20, "gemm + sgd"},
                                     {"fc2", "update", 1, "sgd on bias"},
                                     {"fc1", "backward", 2, "relu + bias gradient"}});
  const auto apart = [](double forward_seconds, double backward_seconds) {
    return profiled({{"fc1", "forward", 9, "gemm"},
                     {"relu1", "forward", forward_seconds},
                     {"fc2", "forward", 10},
                     {"fc2", "backward_weights", 10, "gemm"},
                     {"fc2", "update", 10, "sgd on weight"},
                     {"fc2", "update", 1, "sgd on bias"},
                     {"relu1", "backward", backward_seconds},
                     {"fc1", "backward", 1, "bias gradient"}});
  };
  CHECK(blamed(fused, apart(6, 1)) == "fc1 forward + relu1");
  CHECK(blamed(fused, apart(1, 6)) == "fc1 backward + relu1");
  CHECK(names_of(compared(apart(1, 1), fused).implementations_changed) ==
        "fc1 forward + relu1, fc2 backward_weights, fc2 update, fc1 backward + relu1");
  CHECK(blamed(profiled({{"fc1", "forward", 10}}),
               profiled({{"fc1", "forward", 10}, {"reorder", "forward", 5}})) == "reorder forward");
}

TEST_CASE("the card that lags its siblings is named by its identity") {
  std::vector<CaseResult> cases{card(0, 1),          card(1, 1.001),      card(2, 1.2),
                                card(3, 0.999),      card(0, 5, "other"), card(1, 5.01, "other"),
                                card(2, 6, "other"), card(3, 6, "other")};
  cases[2].device["pci_width"] = "4";
  const Comparison comparison = compare_within_run(run_of(cases), "device", {});
  CHECK(verdicts_of(comparison) == "reference pass slower pass pass reference slower slower");
  CHECK(exit_code_of(comparison) == 1);
  CHECK(comparison.cases[2].against == "net device=cuda:0");
  CHECK(comparison_text(comparison)
            .ends_with("Outliers: device=cuda:2 (GPU-2); device=cuda:3 (GPU-3)\n"));
  REQUIRE(comparison.differences.size() == 1);
  CHECK(comparison.differences[0].key == "pci_width");

  cases = {card(0, 1), card(1, 1.001)};
  CHECK(exit_code_of(compare_within_run(run_of(cases), "device", {})) == 0);
  CHECK_THROWS_WITH_AS(compare_within_run(run_of(cases), "devcie", {}),
                       doctest::Contains("did you mean 'device'"), Refusal);
  cases[0].status = Status::wrong;
  CHECK(verdicts_of(compare_within_run(run_of(cases), "device", {})) == "failed inconclusive");
}

TEST_CASE("a comparison fits 80 columns, and the usual one is a single table") {
  const auto sweep = [](double seconds, const std::string& prefix) {
    std::vector<CaseResult> cases;
    for (const char* batch : {"64", "512", "4096"}) {
      cases.push_back(around(seconds, 0.02, prefix + " batch_size=" + batch));
      cases.back().verified = true;
    }
    return run_of(cases);
  };
  const std::string usual =
      comparison_text(compare_runs({sweep(1e-4, "fcn5")}, sweep(1.03e-4, "fcn5"), {}));
  CHECK_MESSAGE(widest_line(usual) <= 80, usual);
  CHECK_MESSAGE(occurrences(usual, "\n---") == 1, usual);
  CHECK(occurrences(usual, "\nfcn5 batch_size=4096  inconclusive  ") == 1);
  CHECK(occurrences(usual, "Verified: both") == 1);

  const std::string name =
      "resnet50 precision=bf16 pipeline.mode=prefetch optimizer.learning_rate=0.1";
  Results wordy = sweep(2, name);
  wordy.cases[0].verified.reset();
  wordy.cases[1].notes = {name + " " + name};
  wordy.cases[2].settings["threads"] = "64";
  const std::string text =
      comparison_text(compare_runs({sweep(1, name)}, wordy, {.identical_sides = true}));
  CHECK_MESSAGE(widest_line(text) <= 80, text);
  CHECK(occurrences(text, "base only") == 1);
  CHECK(occurrences(text, "Verified: both") == 0);
}

TEST_CASE("a note or a reason that several cases share is shown once, under their names") {
  Results run = run_of({timed_case("a", {1}), timed_case("b", {1}), timed_case("c", {1})});
  const Results baseline = run;
  run.cases[0].notes = {"of two", "of one"};
  run.cases[2].notes = {"of two"};
  const Comparison comparison = compare_runs({baseline}, run, {});
  for (const std::string& view : {comparison_text(comparison), comparison_markdown(comparison)}) {
    for (const char* part : {"too few repeats", "of two", "of one", "every case:", "a; c:"}) {
      CHECK_MESSAGE(occurrences(view, part) == 1, part, " in ", view);
    }
  }
  CHECK(occurrences(comparison_text(comparison), "a; c:\n  run: of two\n") == 1);
  // A CI system shows each test case alone.
  CHECK(occurrences(comparison_junit(comparison), "of two") == 2);
  CHECK(occurrences(comparison_json(comparison), "of two") == 2);
}

TEST_CASE("a kernel that changed in every case is named once, and each case keeps its own times") {
  const auto sweep = [](double seconds, const char* implementation) {
    std::vector<CaseResult> cases(
        2, profiled({{"fc1", "forward", 1, implementation}, {"fc2", "forward", seconds}}));
    cases[1].config.id = "other";
    return run_of(cases);
  };
  const std::string text = comparison_text(compare_runs({sweep(1, "old")}, sweep(2, "new"), {}));
  CHECK_MESSAGE(occurrences(text, "ran as 'old'") == 1, text);
  CHECK(occurrences(text, "fc2 forward adds") == 2);
}

TEST_CASE("a kernel that is slower in every block is blamed as their sum, and in one by its name") {
  const auto blocks = [](double attention_seconds, double seventh_seconds) {
    std::vector<Kernel> kernels;
    for (int block = 0; block < 30; ++block) {
      const std::string name = "h." + std::to_string(block);
      kernels.push_back(
          {name + ".attn", "forward", block == 7 ? seventh_seconds : attention_seconds});
      kernels.push_back({name + ".mlp", "forward", 0.01});
    }
    return profiled(kernels);
  };
  CHECK(blamed(blocks(0.01, 0.01), blocks(0.02, 0.02)) == "h.*.attn (30 blocks) forward");
  CHECK(says(blocks(0.01, 0.01), blocks(0.02, 0.02), "adds 300.0 ms, from 300.0 ms to 600.0 ms"));
  CHECK(blamed(blocks(0.01, 0.01), blocks(0.01, 0.2)) == "h.7.attn forward");
}

TEST_CASE("layers that an exporter numbered through are blamed as their sum, or one by its name") {
  const auto layers = [](double each_seconds, double seventh_seconds) {
    std::vector<Kernel> kernels;
    for (int count = 0; count < 30; ++count) {
      const std::string ending = count == 0 ? "" : "_" + std::to_string(count);
      kernels.push_back(
          {"node_conv2d" + ending, "forward", count == 7 ? seventh_seconds : each_seconds});
      kernels.push_back({"node_linear" + ending, "forward", 0.01});
    }
    return profiled(kernels);
  };
  CHECK(blamed(layers(0.01, 0.01), layers(0.02, 0.02)) == "node_conv2d* (30 layers) forward");
  CHECK(blamed(layers(0.01, 0.01), layers(0.01, 0.2)) == "node_conv2d_7 forward");
}

namespace {

// A batch of 8 prompts of 100 tokens, and 11 new tokens for each. Each stage is one kernel.
CaseResult generated(double prefill_seconds, double decode_seconds, double prefill_spread = 0.002) {
  CaseResult result = timed_case("case", {});
  result.sample_tokens = 100;
  result.new_tokens = 11;
  result.layers = {{"mlp", "prefill"}, {"mlp", "decode"}};
  for (const int offset : {-2, -1, 0, 1, 2}) {
    const double prefill = prefill_seconds * std::exp(offset * prefill_spread);
    const double decode = decode_seconds * std::exp(offset * 0.002);
    result.repeats.push_back(
        {.steps = 1,
         .samples = 8,
         .seconds = prefill + decode,
         .metrics = {{prefill_rate_key, 800 / prefill}, {decode_rate_key, 80 / decode}},
         .layer_seconds = {prefill, decode}});
  }
  return result;
}

}  // namespace

TEST_CASE("a slower stage of generation fails its case though the step is no slower") {
  const CaseResult before = generated(0.01, 1);
  const CaseResult after = generated(0.02, 0.9);
  const Comparison comparison = compare_runs({run_of({before})}, run_of({after}), {});
  CHECK(exit_code_of(comparison) == 1);
  CHECK(comparison.confidence == doctest::Approx(1 - 0.05 / 3));
  const ParsedJson stages = parse_json(comparison_json(comparison))["cases"][0]["stages"];
  CHECK(stages.at(0).at("change").get<double>() == doctest::Approx(1));
  CHECK(stages.at(1).at("verdict") == "faster");
  CHECK(stages.at(1).at("base").get<double>() == doctest::Approx(80));
  CHECK(widest_line(comparison_text(comparison)) <= 80);
  CHECK(says(before, after, "prefill +100.0%, decode -10.0%"));
  CHECK(says(before, after, "prefill takes 10.00 ms more"));
  CHECK(blamed(before, after) == "mlp prefill");
  CHECK(blamed(generated(1, 0.01), generated(1, 0.011)) == "mlp decode");
}

TEST_CASE("generation passes only where both stages are shown to") {
  CHECK(compared(generated(0.01, 1), generated(0.01, 1)).verdict == Verdict::pass);
  CHECK(compared(generated(0.01, 1), generated(0.01, 0.5)).verdict == Verdict::faster);
  const CaseComparison noisy = compared(generated(0.01, 1), generated(0.01, 1, 0.05));
  CHECK(noisy.verdict == Verdict::inconclusive);
  CHECK(noisy.reason.starts_with("its prefill is not decided: about"));
  CHECK(compared(generated(0.01, 1), generated(0.01, 2, 0.05)).verdict == Verdict::slower);
  CaseResult disturbed = generated(0.02, 1);
  disturbed.disturbances = {"other processes"};
  CHECK(compared(generated(0.01, 1), disturbed).verdict == Verdict::inconclusive);
}

TEST_CASE("the decode rate can be the one metric that is compared") {
  const CompareOptions options{.metric = decode_rate_key};
  CHECK(compared(generated(0.01, 1), generated(0.5, 1), options).verdict == Verdict::pass);
  const CaseComparison slower = compared(generated(0.01, 1), generated(0.01, 2), options);
  CHECK(slower.verdict == Verdict::slower);
  CHECK(slower.candidate.value_or(0) == doctest::Approx(40));
}

TEST_CASE("other lengths of prompts or of answers are different work") {
  CaseResult other = generated(0.01, 1);
  other.sample_tokens = 101;
  CHECK_THROWS_WITH_AS(compared(generated(0.01, 1), other),
                       doctest::Contains("the length of a prompt is '100'"), Refusal);
  other = generated(0.01, 1);
  other.new_tokens = 12;
  CHECK_THROWS_WITH_AS(compared(generated(0.01, 1), other),
                       doctest::Contains("the number of new tokens is '11'"), Refusal);
}
