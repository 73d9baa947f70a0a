#include <doctest/doctest.h>

#include "tests/host/experiment/fixture.hpp"

using namespace plugbench;
using namespace testing;

TEST_CASE("a config holds every key with its resolved value") {
  CHECK(config_to_json(read_case("model: fcn5")) == Json::parse(R"({
    "model": {"type": "fcn5"}, "dataset": {"type": "synthetic"},
    "optimizer": {"type": "sgd", "learning_rate": 0.05, "momentum": 0.9, "clip_norm": null,
                  "schedule": {"type": "constant", "warmup_steps": 0}},
    "batch_size": 1024, "threads": 1, "device": "auto", "precision": "fp32", "phase": "train",
    "replicas": 1, "devices": null, "seed": 0, "layout": "auto", "fusion": true, "cuda_graph": true,
    "algorithms": "fast", "verify": true, "trace": false,
    "pipeline": {"mode": "resident", "workers": 4, "depth": 5, "shuffle": false},
    "measure": {"repeats": 5, "warmup_steps": null, "seconds": 2, "steps": null, "epochs": null,
                "until": null, "evaluate": true, "soak": false, "eval_every": null,
                "log_every": null, "cooldown_seconds": 0, "timeout_seconds": 3600},
    "weights": {"load": null, "save": null}, "outputs": {"save": null}})"));
}

TEST_CASE("a config is an experiment file and survives the trip to a worker") {
  const std::string text = R"({
    "model": {"type": "vgg16", "batch_norm": true}, "dataset": {"type": "mnist", "root": "/m"},
    "optimizer": {"type": "adam", "beta1": 0.5, "learning_rate": 1e-7, "clip_norm": 0.5,
                  "schedule": {"type": "step", "warmup_steps": 2, "step_size": 3, "gamma": 0.25}},
    "batch_size": 3, "threads": 7, "device": "cuda", "precision": "bf16", "phase": "infer",
    "replicas": 2, "devices": [2, 0], "seed": 9007199254740993, "layout": "nhwc", "fusion": false,
    "cuda_graph": false, "algorithms": "direct", "verify": false, "trace": false,
    "pipeline": {"mode": "direct", "workers": 11, "depth": 12, "shuffle": false},
    "measure": {"repeats": 13, "warmup_steps": 14, "seconds": null, "steps": 15, "epochs": null,
                "until": null, "evaluate": false, "soak": false, "eval_every": 16, "log_every": 17,
                "cooldown_seconds": 1.5, "timeout_seconds": 2.5},
    "weights": {"load": "/start", "save": "end"}, "outputs": {"save": "first"}})";
  const Json config = Json::parse(text);
  CHECK(config_to_json(read_case(text)) == config);
  CHECK(config_to_json(config_from_json(config)) == config);
}

TEST_CASE("a target and a cosine survive the trip to a worker") {
  const Case before = read_case(
      "model: fcn5\nmeasure.until: {metric: loss, at_most: 0.5}\n"
      "optimizer.schedule: {type: cosine, total_steps: 9, final_factor: 0.25}");
  const Json config = config_to_json(config_from_json(config_to_json(before)));
  CHECK(config["measure"]["until"] == Json::parse(R"({"metric": "loss", "at_most": 0.5})"));
  CHECK(config["measure"]["warmup_steps"] == 0);
  CHECK(config["optimizer"]["schedule"] == Json::parse(R"({"type": "cosine", "warmup_steps": 0,
                                                   "total_steps": 9, "final_factor": 0.25})"));
}

TEST_CASE("options keep their exact types through JSON text") {
  for (const std::string options :
       {"flag: 1, count: 1, scale: 1, note: 1, counts: [1, -2], scales: [1, 2]",
        "count: -9223372036854775808, scale: 1e30, note: '', counts: [], scales: []"}) {
    const Case before = read_case("model: {type: every_type, " + options + "}");
    const Case after = config_from_json(Json::parse(config_to_json(before).dump()));
    CHECK(before.model.options.all().size() >= 5);
    CHECK(after.model.options.all() == before.model.options.all());
  }
}

TEST_CASE("a case in a message keeps its id and what was swept") {
  const Case before = read("model: fcn5\nsweep: {batch_size: [7]}\ndevice: cuda:3").cases.at(0);
  const auto after = decode_message<Case>(encode_message(before));
  CHECK(after.id == "fcn5 batch_size=7");
  CHECK(after.swept == before.swept);
  CHECK(after.device.index == 3);
  CHECK(config_to_json(after) == config_to_json(before));
}

TEST_CASE("a stored config may lack keys and have unknown ones but no wrong types") {
  const Case old = config_from_json(parse_json(R"({"model": {"type": "m"}, "later": [1]})"));
  CHECK(old.model.type == "m");
  CHECK(old.measure.repeats == 5);
  CHECK_THROWS_WITH_AS(config_from_json(parse_json(R"({"measure": {"repeats": "x"}})")),
                       doctest::Contains("'measure.repeats'"), JsonError);
  for (const char* text :
       {"[]", R"({"model": 1})", R"({"model": {"a": ["b"]}})", R"({"phase": "x"})",
        R"({"device": 1})", R"({"pipeline": []})", R"({"paths_with_variables": ["a.b"]})"}) {
    CAPTURE(std::string(text));
    CHECK_THROWS_AS(config_from_json(parse_json(text)), JsonError);
  }
}
