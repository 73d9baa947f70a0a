// Verification, profiles, targets and schedules, through the real program.
#include <doctest/doctest.h>

#include "core/base/system/files/io.hpp"
#include "tests/cli/experiments.hpp"

namespace testing {
namespace {

using doctest::Approx;

TEST_CASE("a wrong kernel gives no rate and a case is checked only in its first repeat") {
  Program program;
  const Finished run =
      program.run(with(faulty_model, "sweep: {model.fault: [wrong, none], verify: [true, false]}"),
                  with_test_plugin("faulty", {"measure.repeats=2"}));
  CHECK(run.exit_code == 3);
  CHECK(run.statuses() == "wrong ok ok ok");
  CHECK(run.at(0).at("verified") == false);
  CHECK(run.at(0).at("samples_per_second").is_null());
  CHECK(contains(run.out, "wrong: model 'faulty': layer 'fc1' is upside down"));
  CHECK(run.at(1).at("verified").is_null());
  CHECK(run.at(1).at("verification").at("unchecked").at(0) == "everything: 'verify' is false");
  // Its own check passed, which is only its word.
  CHECK(run.at(2).at("verified").is_null());
  CHECK(contains(run.at(2).at("verification").at("unchecked").at(0), "model 'faulty'"));
  CHECK(contains(run.out, "not verified: model 'faulty'"));
  CHECK(run.at(2).at("setup_seconds").contains("verification"));
  CHECK_FALSE(run.at(2).at("repeats").at(1).at("setup_seconds").contains("verification"));
}

TEST_CASE("verification changes neither the losses nor the saved weights") {
  Program program;
  const Finished run = program.run(
      with(tiny_network, "weights: {save: end.safetensors}\nsweep: {verify: [true, false]}"));
  REQUIRE(run.statuses() == "ok ok");
  CHECK(run.at(0).at("verified") == true);
  CHECK(run.at(0).at("verification").at("unchecked") == Json::array());
  const auto weights = [&](size_t index) {
    return plugbench::read_if_present(
        run.folder / run.at(index).at("artifacts").at("weights").get<std::string>());
  };
  CHECK(weights(0) == weights(1));
  CHECK(run.at(0).at("repeats").at(0).at("losses") == run.at(1).at("repeats").at(0).at("losses"));
}

TEST_CASE("each run has its layers' times and cases on one device share one roofline") {
  Program program;
  const Finished run = program.run(with(
      tiny_network, "cases: [{label: brief}, {measure.seconds: 0.25, sweep: {seed: [1, 2]}}]"));
  REQUIRE(run.statuses() == "ok ok ok");
  const Json& brief = run.at(0);
  CHECK(brief.at("roof").is_null());
  CHECK(brief.at("unmeasured").contains("roof"));
  CHECK(brief.at("achieved_flops") > 0);
  CHECK(brief.at("layers").at(0).at("seconds") ==
        brief.at("repeats").at(0).at("layer_seconds").at(0));
  CHECK(brief.at("layers").at(0).at("seconds") > 0);
  CHECK(run.at(1).at("roof").at("flops_per_second") > 0);
  CHECK(run.at(2).at("roof") == run.at(1).at("roof"));
  CHECK_FALSE(run.at(2).at("setup_seconds").contains("roof"));
  CHECK(contains(run.out, "GFLOP/s"));
}

TEST_CASE("profile lists every kernel against the roofline and names a model that has none") {
  Program program;
  const Finished done = program.call({"profile", program.home.write("tiny.yaml", tiny_network),
                                      "--out", "out", "--set", "measure.seconds=0.02"});
  REQUIRE(done.exit_code == 0);
  const Json profile = Json::parse(std::ifstream(program.home.path() / "out/profile.json"));
  double seconds = 0;
  double forward_flops = 0;
  for (const Json& layer : profile.at("layers")) {
    seconds += layer.at("seconds").get<double>();
    forward_flops += layer.at("pass") == "forward" ? layer.at("flops").get<double>() : 0;
    CHECK(contains(done.out, layer.at("implementation")));
  }
  CHECK(seconds / profile.at("layers_seconds").get<double>() == Approx(1));
  CHECK(profile.at("step_seconds") > 0);
  CHECK(profile.at("peak_flops") > 0);
  constexpr int forward_macs = 6 * 8 + 8 * 3;
  const Json results = Json::parse(std::ifstream(program.home.path() / "out/results.json"));
  CHECK(results.at("cases").at(0).at("forward_macs") == forward_macs);
  // The plan's count always stands. A layer's is withheld if a busy machine lowers the peak.
  if (!contains(profile.at("notes").dump(), "the device's measured peak is")) {
    CHECK(forward_flops == 2 * 4 * forward_macs);
  }
  CHECK(contains(done.out, "of the unprofiled step"));

  const Finished refused = program.call({"profile", program.home.write("whole.yaml", faulty_model),
                                         "--plugin-dir", test_plugin_folder("faulty")});
  CHECK(refused.exit_code == 3);
  CHECK(contains(refused.out, "unsupported: model 'faulty': it lists no kernels"));
}

TEST_CASE("repeats towards a target have seeds of their own and two misses end the case") {
  Program program;
  const Finished run = program.run(
      with(tiny_network, "seed: 7\nsweep: {measure.until.at_most: [100, 0]}"),
      setting({"measure={repeats: 4, warmup_steps: 0, eval_every: 2, until: {metric: loss}}"}));
  CHECK(run.exit_code == 3);
  REQUIRE(run.statuses() == "ok missed_target");
  const Json& repeats = run.at(0).at("repeats");
  CHECK(repeats.at(3).at("seed") == 10);
  CHECK(repeats.at(0).at("losses") != repeats.at(1).at("losses"));
  CHECK(run.at(0).at("config").at("seed") == 7);
  CHECK(run.at(0).at("metrics").at("samples_to_target") == 8);
  CHECK(run.at(0).at("metrics").at("seconds_to_target") > 0);
  CHECK(run.at(1).at("samples_per_second").is_null());
  CHECK(run.at(1).at("repeats").size() == 2);
  CHECK(run.at(1).at("repeats").at(0).at("metrics").at("seconds_to_target").is_null());
  CHECK(contains(run.error(1), "2 of 2 repeats did not arrive"));
}

TEST_CASE("a schedule and a clip reach the update of any optimizer") {
  Program program;
  const Finished run = program.run(with(tiny_network, R"(
cases:
  - {optimizer: {type: sgd, learning_rate: 0.25}}
  - {optimizer: {type: sgd, learning_rate: 1, schedule: {warmup_steps: 4}}}
  - {optimizer: {type: adam, learning_rate: 0.25}}
  - {optimizer: {type: adam, learning_rate: 1, schedule: {warmup_steps: 4}}}
  - {optimizer: {type: sgd, learning_rate: 0.25, clip_norm: 1e-9}}
)"),
                                   setting({"measure.warmup_steps=0"}));
  REQUIRE(run.exit_code == 0);
  const auto loss = [&](size_t index, size_t step) {
    return run.at(index).at("repeats").at(0).at("losses").at(step).get<double>();
  };
  CHECK(loss(0, 1) != Approx(loss(0, 0)));
  for (const size_t plain : {0, 2}) {
    CHECK(loss(plain + 1, 1) == Approx(loss(plain, 1)));
    CHECK(loss(plain + 1, 2) != Approx(loss(plain, 2)));
  }
  CHECK(loss(4, 2) == Approx(loss(4, 0)));
}

}  // namespace
}  // namespace testing
