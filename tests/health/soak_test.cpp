// `measure.soak` through the real program, with one bit flipped somewhere.
#include <doctest/doctest.h>

#include <format>

#include "tests/support/program.hpp"

namespace testing {
namespace {

Finished soak(const std::string& keys, int64_t steps = 8000) {
  return Program().run(std::format("{{device: cpu, threads: 2, measure: {{soak: true, repeats: 1, "
                                   "warmup_steps: 0, steps: {}}}, {}}}",
                                   steps, keys),
                       {"--plugin-dir", test_plugin_folder("flaky")});
}

void check_wrong(const Finished& run, const std::string& step, const std::string& results) {
  INFO(run.out, run.err);
  CHECK(run.exit_code == 3);
  REQUIRE(run.statuses() == "wrong");
  CHECK(contains(run.error(0), "step " + step + ", after "));
  CHECK(contains(run.error(0), "Z), gave other bits than the first step, in " + results));
  CHECK(run.at(0).at("samples_per_second").is_null());
}

TEST_CASE("a soak with dropout, batch norm and Adam is verified and checks every step") {
  for (const char* phase : {"train", "infer"}) {
    const Finished run = soak(std::string("model: flaky_net, optimizer: adam, phase: ") + phase);
    REQUIRE_MESSAGE(run.statuses() == "ok", run.out);
    CHECK(run.at(0).at("verified") == true);
    CHECK(run.at(0).at("metrics").at("soaked_steps") == 8000);
  }
}

TEST_CASE("one flipped bit in 8,000 steps of a network is found, with its step and place") {
  check_wrong(soak("model: {type: flaky_net, place: forward, call: 6543}"), "6543",
              "the result of layer 'wire'");
  check_wrong(soak("model: {type: flaky_net, place: backward, call: 8000}"), "8000",
              "the input's gradient of layer 'wire'");
  check_wrong(soak("model: {type: flaky_net, place: forward, call: 77}, phase: infer"), "77",
              "the result of layer 'wire'; ");
  check_wrong(soak("model: flaky_net, optimizer: {type: flaky_sgd, place: update, call: 4000}"),
              "4000", "the weight 'fc1.weight'");
  // The first step is the one that the others are held against.
  check_wrong(soak("model: {type: flaky_net, place: forward, call: 1}"), "2", "the result");
}

TEST_CASE("one flipped bit in a whole model's gradient or output is found") {
  const std::string model = "model: {type: flaky_model, place: forward, call: 5000}";
  check_wrong(soak(model), "5000", "the gradients");
  check_wrong(soak(model + ", phase: infer"), "5000", "the output 'gaps'");
  CHECK(soak("model: flaky_model").statuses() == "ok");
}

TEST_CASE("a fault that recurs is traced to its kernel") {
  const Finished run = soak("model: {type: flaky_net, place: backward, call: 100, calls: 1000000}");
  check_wrong(run, "100", "the input's gradient");
  CHECK(contains(run.error(0), " replays, first in layer 'wire', backward (a copy)"));
  CHECK(contains(soak("model: {type: flaky_net, place: backward, call: 100}").error(0),
                 " replays then agreed with each other"));
}

TEST_CASE("a plugin that never repeats its bits cannot be soaked, and is not called wrong") {
  for (const char* type : {"flaky_net", "flaky_model"}) {
    const Finished run =
        soak(std::format("model: {{type: {}, place: forward, calls: 1000000}}", type));
    CHECK(run.statuses() == "unsupported");
    CHECK(contains(run.error(0), "does not repeat its bits"));
  }
}

TEST_CASE("the bundled models repeat their bits") {
  const std::string tiny = "layers: 2, width: 32, heads: 2, vocabulary: 50, sequence_length: 12";
  for (const std::string& keys :
       {"model: {type: gpt2, dropout: 0.1, " + tiny + "}, optimizer: {clip_norm: 0.5}",
        "model: {type: llama, key_heads: 1, new_tokens: 4, " + tiny + "}, phase: generate",
        std::string(
            "model: resnet50, batch_size: 2, dataset: {type: synthetic, shape: [3, 32, 32]}"),
        std::string("model: conv1d, batch_size: 2, dataset: {type: counter, shape: [8, 100]}"),
        std::string("model: {type: fused_mlp, encoding: hashgrid}, batch_size: 2048")}) {
    const Finished run = soak(keys, 5);
    CHECK_MESSAGE(run.statuses() == "ok", keys, run.out, run.err);
  }
}

TEST_CASE("a soak refuses the keys that need learning or new batches") {
  for (const auto& [keys, name] : {std::pair{"pipeline: {mode: prefetch}", "pipeline.mode"},
                                   {"weights: {save: end.safetensors}", "weights.save"}}) {
    const Finished run = soak(std::string("model: fcn5, ") + keys);
    CHECK(run.exit_code == 2);
    CHECK(contains(without_line_breaks(run.err), std::string("so leave out '") + name));
  }
}

TEST_CASE("every repeat has a slowdown and a bounded timeline that holds all of its samples") {
  const Finished run = Program().run(
      "{model: {type: fcn, hidden: [4]}, device: cpu, measure: {repeats: 1, steps: 30000}}");
  const Json& repeat = run.at(0).at("repeats").at(0);
  CHECK(run.at(0).at("metrics").at("slowdown").is_number());
  CHECK(repeat.at("timeline").size() <= 128);
  double samples = 0;
  for (double start = 0; const Json& point : repeat.at("timeline")) {
    const double end = point.at("seconds");
    samples += (end - std::exchange(start, end)) * point.at("samples_per_second").get<double>();
  }
  CHECK(samples == doctest::Approx(repeat.at("samples").get<double>()));
}

}  // namespace
}  // namespace testing
