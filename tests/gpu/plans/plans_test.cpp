// Real cuDNN plans the workloads' convolutions for an H100, at full size. Nothing is executed.
#include <doctest/doctest.h>

#include <algorithm>

#include "plugins/backends/cuda/cudnn/convolutions.hpp"
#include "tests/gpu/libraries/cudnn_double.hpp"
#include "tests/gpu/libraries/layer.hpp"
#include "tests/gpu/plans/skipping.hpp"
#include "tests/gpu/recording/recording.hpp"

using namespace testing;
using engine::Layout;

namespace {

// Each distinct shape once.
std::vector<Layer> vgg16(int64_t batch) {
  const int64_t shapes[][3] = {{3, 64, 224},    {64, 64, 224},  {64, 128, 112},
                               {128, 128, 112}, {128, 256, 56}, {256, 256, 56},
                               {256, 512, 28},  {512, 512, 28}, {512, 512, 14}};
  std::vector<Layer> layers;
  for (const auto& [inputs, outputs, side] : shapes) {
    layers.push_back({{batch, inputs, side, side}, outputs, same_padded({3, 3})});
  }
  return layers;
}

std::vector<Layer> c3d(int64_t batch) {
  const int64_t shapes[][4] = {{3, 64, 16, 112},  {64, 128, 16, 56}, {128, 256, 8, 28},
                               {256, 256, 8, 28}, {256, 512, 4, 14}, {512, 512, 4, 14},
                               {512, 512, 2, 7}};
  std::vector<Layer> layers;
  for (const auto& [inputs, outputs, frames, side] : shapes) {
    layers.push_back({{batch, inputs, frames, side, side},
                      outputs,
                      same_padded({3, 3, 3}),
                      engine::Function::elu});
  }
  return layers;
}

Layer conv1d() {
  return {{128, 8, 4000}, 100, same_padded({64}), engine::Function::none, false};
}

// With no bias or activation, since a batch norm follows.
Layer before_norm(int64_t inputs, int64_t outputs, int64_t side, int64_t size, int64_t stride,
                  int64_t groups = 1) {
  engine::Window window = same_padded({size, size});
  window.stride = {stride, stride};
  window.groups = groups;
  return {{16, inputs, side, side}, outputs, window, engine::Function::none, false};
}

struct Built {
  engine::Kernel kernel;
  doubles::PlanFacts facts;
};
using Offers = std::vector<Built>;

Offers build_all(const engine::Candidates& candidates) {
  Offers offers;
  std::set<std::string> names;
  for (const engine::Candidate& candidate : candidates) {
    CHECK(names.insert(candidate.name).second);
    try {
      const engine::Kernel kernel = candidate.build();
      offers.push_back({kernel, doubles::last_plan()});
    } catch (const pb::Error& error) {
      REQUIRE_MESSAGE(error.status() == PB_UNSUPPORTED, std::string(error.what()));
    }
  }
  return offers;
}

// For the forward pass, the data's gradient and the weights'.
std::vector<Offers> plan(const Layer& layer, const engine::Settings& settings, Layout layout) {
  gpu::Convolutions convolutions(nullptr);
  const Passes passes(layer, settings.precision, layout);
  return {build_all(convolutions.candidates(passes.forward, settings)),
          build_all(convolutions.candidates(passes.data, settings)),
          build_all(convolutions.candidates(passes.weights, settings))};
}

bool any_noted(const Offers& offers, cudnnBackendNumericalNote_t note) {
  return std::ranges::any_of(offers,
                             [=](const Built& each) { return each.facts.notes.contains(note); });
}

std::string names_of(const Offers& offers) {
  std::string names;
  for (const Built& each : offers) {
    names += each.kernel.implementation + "\n";
  }
  return names;
}

void check_plans(const std::vector<Layer>& layers, int32_t precision) {
  for (const Layer& layer : layers) {
    for (const Layout layout : {Layout::channels_last, Layout::planar}) {
      int pass = 0;
      for (const Offers& offers : plan(layer, {.precision = precision}, layout)) {
        ++pass;
        INFO(pb::to_string(layer.input), " to ", layer.outputs, ", precision ", precision,
             ", planar ", layout == Layout::planar, ", pass ", pass, ":\n", names_of(offers));
        REQUIRE(!offers.empty());
        CHECK(offers[0].kernel.warning == "");
        // One check serves both ways, so the other precisions show that it can see the note.
        CHECK(any_noted(offers, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) ==
              (precision != PB_PRECISION_FP32));
        CHECK(!any_noted(offers, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS));
        CHECK((precision == PB_PRECISION_FP32 || precision == PB_PRECISION_TF32 ||
               !any_noted(offers, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION)));
      }
    }
  }
}

void check_every_precision(const std::vector<Layer>& layers) {
  if (must_skip()) {
    return;
  }
  for (const int32_t precision :
       {PB_PRECISION_FP32, PB_PRECISION_TF32, PB_PRECISION_BF16, PB_PRECISION_FP16}) {
    check_plans(layers, precision);
  }
}

}  // namespace

TEST_CASE("VGG16 at batch 16 has plans and they use tensor cores except in fp32") {
  check_every_precision(vgg16(16));
}

TEST_CASE("VGG16 at batch 64 has plans and they use tensor cores except in fp32") {
  check_every_precision(vgg16(64));
}

TEST_CASE("C3D and conv1d have plans and they use tensor cores except in fp32") {
  std::vector<Layer> layers = c3d(10);
  layers.push_back(conv1d());
  check_every_precision(layers);
}

TEST_CASE("ResNet-50's kinds of layers have plans and they use tensor cores except in fp32") {
  check_every_precision({before_norm(3, 64, 224, 7, 2), before_norm(64, 256, 56, 1, 1),
                         before_norm(128, 128, 56, 3, 2), before_norm(1024, 2048, 14, 1, 2)});
}

TEST_CASE("MobileNetV2's depthwise layers and grouped and dilated ones need no fallback") {
  if (must_skip()) {
    return;
  }
  Layer dilated = before_norm(256, 256, 28, 3, 1);
  dilated.window.dilation = dilated.window.before = dilated.window.after = {2, 2};
  for (const Layer& layer :
       {before_norm(96, 96, 112, 3, 2, 96), before_norm(960, 960, 7, 3, 1, 960),
        before_norm(24, 144, 56, 1, 1), before_norm(128, 128, 56, 3, 1, 32), dilated}) {
    for (const auto& [precision, layout] : {std::pair{PB_PRECISION_FP32, Layout::planar},
                                            {PB_PRECISION_TF32, Layout::channels_last},
                                            {PB_PRECISION_BF16, Layout::channels_last},
                                            {PB_PRECISION_FP16, Layout::channels_last}}) {
      int pass = 0;
      for (const Offers& offers : plan(layer, {.precision = precision}, layout)) {
        ++pass;
        INFO(pb::to_string(layer.input), " in ", layer.window.groups, " groups, precision ",
             precision, ", pass ", pass, ":\n", names_of(offers));
        REQUIRE(!offers.empty());
        CHECK(offers[0].kernel.warning == "");
        CHECK((precision != PB_PRECISION_FP32 ||
               !any_noted(offers, CUDNN_NUMERICAL_NOTE_TENSOR_CORE)));
      }
    }
  }
}

TEST_CASE("an activation past 2^31 elements is sliced and stays on tensor cores") {
  if (must_skip()) {
    return;
  }
  for (const Offers& offers :
       plan(c3d(168)[0], {.precision = PB_PRECISION_BF16}, Layout::channels_last)) {
    REQUIRE(!offers.empty());
    CHECK(offers[0].kernel.implementation.ends_with("84 samples at a time"));
    CHECK(any_noted(offers, CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
  }
}

TEST_CASE("every layer of VGG16 in bf16 leads with a fused plan and offers a plain one") {
  if (must_skip()) {
    return;
  }
  for (const Layer& layer : vgg16(64)) {
    const Offers forward = plan(layer, {.precision = PB_PRECISION_BF16}, Layout::channels_last)[0];
    REQUIRE(!forward.empty());
    CHECK(forward[0].kernel.implementation.ends_with(" + bias + relu"));
    CHECK(names_of(forward).find(", then bias + relu") != std::string::npos);
    CHECK((names_of(forward).find("padded channels") != std::string::npos) ==
          (layer.input[1] == 3));
  }
}

TEST_CASE("only fast algorithms take Winograd or FFT and none takes a loss of precision") {
  if (must_skip()) {
    return;
  }
  const auto data_pass = [](bool fast) {
    return plan(vgg16(16)[7], {.fast_algorithms = fast}, Layout::planar)[1];
  };
  const int64_t favourite = data_pass(false).at(0).facts.engine_index;
  const auto survives = [&](cudnnBackendNumericalNote_t note, bool fast) {
    doubles::plant_note(note, {favourite});
    const Offers offers = data_pass(fast);
    doubles::plant_note({}, {});
    return std::ranges::any_of(
        offers, [=](const Built& each) { return each.facts.engine_index == favourite; });
  };
  for (const bool fast : {true, false}) {
    CHECK(survives(CUDNN_NUMERICAL_NOTE_WINOGRAD, fast) == fast);
    CHECK(survives(CUDNN_NUMERICAL_NOTE_FFT, fast) == fast);
    CHECK(!survives(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, fast));
  }
}

TEST_CASE("an engine that adds its parts in the result's type is taken only for fp32 results") {
  if (must_skip()) {
    return;
  }
  for (const int32_t precision :
       {PB_PRECISION_FP32, PB_PRECISION_TF32, PB_PRECISION_BF16, PB_PRECISION_FP16}) {
    const auto favourite = [=] {
      return plan(vgg16(16)[7], {.precision = precision}, Layout::channels_last)[2]
          .at(0)
          .facts.engine_index;
    };
    const int64_t usual = favourite();
    doubles::plant_note(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, {usual});
    CHECK((favourite() == usual) ==
          (precision == PB_PRECISION_FP32 || precision == PB_PRECISION_TF32));
    doubles::plant_note({}, {});
  }
}

TEST_CASE("on a GPU that has Winograd engines they are offered unless algorithms are direct") {
  if (must_skip()) {
    return;
  }
  const std::string usual = doubles::gpu_description();
  recording::Json ampere = recording::Json::parse(usual);
  ampere["deviceVer"] = 800;
  doubles::describe_gpu(ampere.dump());
  for (const bool fast : {true, false}) {
    // A batch that no recording holds.
    const Offers forward = plan(vgg16(17)[5], {.fast_algorithms = fast}, Layout::planar)[0];
    CHECK_MESSAGE(any_noted(forward, CUDNN_NUMERICAL_NOTE_WINOGRAD) == fast, names_of(forward));
  }
  doubles::describe_gpu(usual);
}

TEST_CASE("C3D's convolutions are offered with ELU fused, by engines that are compiled for it") {
  if (must_skip()) {
    return;
  }
  gpu::Convolutions convolutions(nullptr);
  const Passes passes(c3d(10)[2], PB_PRECISION_BF16, Layout::channels_last);
  doubles::compile_engines(true);
  const auto candidates = convolutions.candidates(passes.forward, {.precision = PB_PRECISION_BF16});
  doubles::compile_engines(false);
  CHECK(candidates.at(0).name.ends_with(" + bias + elu"));
}

TEST_CASE("the fallback builds only when no other engine is allowed and then it warns") {
  if (must_skip()) {
    return;
  }
  const auto data_pass = [] { return plan(vgg16(16)[7], {}, Layout::planar)[1]; };
  std::set<int64_t> usual;
  for (const Built& each : data_pass()) {
    CHECK(each.kernel.warning == "");
    usual.insert(each.facts.engine_index);
  }
  doubles::plant_note(CUDNN_NUMERICAL_NOTE_TENSOR_CORE, usual);
  const Offers left = data_pass();
  doubles::plant_note({}, {});
  REQUIRE(left.size() == 1);
  CHECK(left[0].kernel.warning != "");
  CHECK(!usual.contains(left[0].facts.engine_index));
}
