// Inference on weights that are held only in their kernels' packed form.
#include <doctest/doctest.h>

#include "tests/backends/agreement.hpp"
#include "tests/backends/instruction_sets.hpp"

using namespace testing;

namespace {

Setup inferring(uint64_t seed = 7) {
  return {.phase = PB_PHASE_INFER, .seed = seed};
}

Network of_rows(int64_t rows, int64_t width,
                const std::function<pb::Node(pb::Graph&, pb::Node)>& body) {
  return {{{"input", pb::float32, {width}}},
          [body](pb::Graph& g) { g.output("y", body(g, g.input("input"))); },
          rows};
}

// Its weights are in both orders and of sizes that divide no panel, and one is deeper than a block.
Network uneven_layers(int64_t rows) {
  return of_rows(rows, 21, [](pb::Graph& g, pb::Node x) {
    const pb::Node wide = g.gelu(g.linear(x, 779, "wide"));
    const pb::Node turned = g.relu6(g.linear(wide, 37, pb::Spec("turned").transposed()));
    const pb::Node gated = g.silu(g.linear(g.slice(turned, 1, 1, 2), 83, pb::Spec().no_bias()));
    return g.add(g.linear(gated, 21), x);
  });
}

int64_t packed_kernels(const Session& session) {
  return std::ranges::count_if(session.info().kernels, [](const pb::KernelInfo& kernel) {
    return kernel.implementation.starts_with("packed weights");
  });
}

}  // namespace

TEST_CASE("products with packed weights agree with the reference, at every height of tile") {
  const auto check = [](int32_t threads, int64_t rows) {
    Backend cpu("cpu", threads);
    INFO(rows, " rows on ", threads, " threads");
    CHECK(compare_step(cpu, uneven_layers(rows), inferring()) == "");
    CHECK(packed_kernels(Session(cpu, uneven_layers(rows), inferring())) == 4);
  };
  for_each_instruction_set([&](const std::string& /*name*/) {
    check(1, 7);
    check(2, 11);
  });
  check(2, 263);
  check(7, 13);
}

TEST_CASE("packed weights are read and written bit for bit") {
  Backend cpu("cpu");
  Backend reference("reference");
  const Network network = uneven_layers(9);
  Session actual(cpu, network, inferring());
  CHECK(actual.weights() == Session(reference, network, inferring()).weights());
  const Tensors before = actual.infer();

  Session other(cpu, network, inferring(8));
  const Tensors given = other.weights();
  for (const auto& [name, values] : given) {
    actual.write(name, values);
  }
  CHECK(actual.weights() == given);
  const std::vector<float>& input = actual.fields().at("input");
  other.set_field(0, {input.begin(), input.end()});
  CHECK(actual.infer() == other.infer());
  CHECK(actual.infer() != before);
  CHECK(actual.verify().notes.empty());
}

TEST_CASE("no weight is held twice, whether one layer reads it or several") {
  constexpr int64_t width = 256;
  constexpr uint64_t weight_bytes = width * width * sizeof(float);
  Backend cpu("cpu");
  const auto session_of = [&](int layers, int uses) {
    return Session(cpu,
                   of_rows(8, width,
                           [=](pb::Graph& g, pb::Node x) {
                             for (int i = 0; i < layers * uses; ++i) {
                               pb::Spec spec("layer" + std::to_string(i % layers));
                               x = g.tanh(g.linear(x, width, i < layers ? spec : spec.shared()));
                             }
                             return x;
                           }),
                   inferring());
  };
  for (const int uses : {1, 2}) {
    const Session deeper = session_of(5, uses);
    CHECK(packed_kernels(deeper) == (uses == 1 ? 5 : 0));
    const uint64_t layer_bytes =
        deeper.info().memory_bytes - session_of(4, uses).info().memory_bytes;
    CHECK(layer_bytes >= weight_bytes);
    CHECK(layer_bytes < weight_bytes * 9 / 8);
  }
}

TEST_CASE("verification finds a kernel that packed other weights than it was given") {
  Backend faulty(test_plugins() + "/planted/planted.so", "lossy_packing");
  CHECK(verify_step(faulty, uneven_layers(9), inferring()) ==
        doctest::Contains("does not hold the weight that layer 'wide' was given"));
}
