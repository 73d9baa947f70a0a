#include "core/tools/profile/profile.hpp"

#include <doctest/doctest.h>

#include "tests/tools/terminal_text.hpp"

namespace plugbench {
namespace {

using doctest::Approx;
using testing::occurrences;

TEST_CASE("a kernel is bound by the roof that allows it less") {
  const Roof roof{100, 10};
  const LayerProfile fast =
      profile_layer({.flops = 400, .executed_flops = 100, .bytes = 5}, 2, roof);
  CHECK(fast.bound.value_or("") == "compute");
  CHECK(fast.share_of_roof.value_or(0) == Approx(0.5));
  const LayerResult copy{.flops = 100, .bytes = 30};
  const LayerProfile streaming = profile_layer(copy, 4, roof);
  CHECK(streaming.bound.value_or("") == "memory");
  CHECK(streaming.share_of_roof.value_or(0) == Approx(0.75));
  CHECK(profile_layer(copy, 2, roof).bound.value_or("") == "cache");
  CHECK_FALSE(profile_layer(copy, 2, roof).share_of_roof);
  CHECK_FALSE(profile_layer(copy, 2, std::nullopt).bound);
  CHECK_FALSE(profile_layer({}, 2, roof).share_of_roof);
}

// Two of VGG-16's kernels.
Profile example(const std::string& id, const std::vector<std::string>& notes = {}) {
  const Roof roof{4.062e11, 3.991e10};
  const char* winograd = "Winograd F(4x4,3x3), blocks of 48, AVX3 + relu + max pool";
  return {
      id,
      0.3052,
      0.3015,
      roof.flops_per_second,
      roof.bytes_per_second,
      notes,
      {profile_layer({"conv1_2", "forward", winograd, 7.399e9, 1.85e9, 3.4e7}, 0.00769, roof),
       profile_layer({"fc6", "backward_weights", "sgemm", 4.11e8, 4.11e8, 4.1e8}, 0.027, roof)}};
}

TEST_CASE("a profile is one table that fits 80 columns, however long a layer's name") {
  Profile profile = example("vgg16");
  profile.layers[0].name = "layer1.0.downsample.softmax_cross_entropy1";
  const std::string text = profiles_text({profile});
  CHECK_MESSAGE(testing::widest_line(text) <= 80, text);
  CHECK_MESSAGE(occurrences(text, "\n  ---") == 1, text);
  CHECK_MESSAGE(occurrences(text, "\nfc6 backward_weights: sgemm\n  27.00 ms ") == 1, text);
  CHECK(occurrences(text, "max pool") == 1);
}

TEST_CASE("generation is shown stage by stage, with decoding against both roofs of memory") {
  // Each of two replicas decodes 2 x 5 tokens in 0.1 s, and moves 2 GB for them.
  CaseResult result{.config = {.batch_size = 2, .replicas = 2}, .status = Status::ok};
  result.new_tokens = 6;
  result.plan = Plan{.kernels = {{"h.0.mlp", "prefill", "gemm", 1e6, 1e6},
                                 {"h.0.mlp", "decode", "gemv", 1e6, 1e9},
                                 {"h.1.mlp", "decode", "gemv", 1e6, 1e9}}};
  result.repeats = {{.metrics = {{"unprofiled_prefill_seconds", 0.02}},
                     .layer_seconds = {0.021, 0.05, 0.052},
                     .unprofiled_step_seconds = 0.12,
                     .roof = Roof{1e11, 4e10, 2.5e10}}};
  const Profile profile = profile_of(result).value_or(Profile());
  const ParsedJson json = parse_json(dump_json(pack(profile)));
  CHECK(json.at("decode").at("bytes_per_token").get<double>() == Approx(2e8));
  CHECK(json.at("decode").at("bytes_per_second").get<double>() == Approx(2e10));
  CHECK(json.at("layers").size() == 3);
  const std::string text = profiles_text({profile});
  CHECK_MESSAGE(testing::widest_line(text) <= 80, text);
  for (const char* part : {"h.*.mlp (2 blocks) decode: gemv", "all of prefill", "all of decode",
                           "decode: 102.0 ms in its layers, and 100.0 ms unprofiled",
                           "200.0 MB for each token, at 20.00 GB/s",
                           "50.0% of the 40.00 GB/s measured for reading and",
                           "80.0% of the 25.00 GB/s measured for reading alone"}) {
    CHECK_MESSAGE(occurrences(text, part) == 1, part, " in ", text);
  }
}

TEST_CASE("decoding is blamed on a cache only where it passes both roofs of memory") {
  const auto at_rate = [](double bytes_per_second) {
    CaseResult result{.config = {.batch_size = 1}, .status = Status::ok};
    result.new_tokens = 2;
    result.plan = Plan{.kernels = {{"mlp", "decode", "gemv", 1e6, bytes_per_second}}};
    result.repeats = {{.metrics = {{"unprofiled_prefill_seconds", 0}},
                       .layer_seconds = {1},
                       .unprofiled_step_seconds = 1,
                       .roof = Roof{1e11, 2e10, 4e10}}};
    return profile_of(result).value_or(Profile());
  };
  const Profile streamed = at_rate(3e10);
  CHECK(streamed.layers.at(0).bound == "memory");
  CHECK(streamed.layers.at(0).share_of_roof.value_or(0) == Approx(0.75));
  CHECK(streamed.notes.empty());
  CHECK(occurrences(profiles_text({streamed}), "cache") == 0);
  const Profile cached = at_rate(6e10);
  CHECK(cached.layers.at(0).bound == "cache");
  CHECK(occurrences(profiles_text({cached}), "faster than memory was") == 1);
}

TEST_CASE("a note that several profiles share is shown once, with their names") {
  const std::string wordy =
      "no roofline: this back end has no way to measure its peak rate or the bandwidth of its "
      "memory";
  const std::string text = profiles_text({example("a", {wordy, "of two", "of one"}),
                                          example("b", {wordy}), example("c", {wordy, "of two"})});
  CHECK_MESSAGE(testing::widest_line(text) <= 80, text);
  for (const char* part : {"no roofline", "note on every case: no", "of two",
                           "note on a; c: of two", "note: of one"}) {
    CHECK_MESSAGE(occurrences(text, part) == 1, part, " in ", text);
  }
}

}  // namespace
}  // namespace plugbench
