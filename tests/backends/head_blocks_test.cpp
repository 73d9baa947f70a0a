// A head and its loss that are taken in blocks of rows, against the same network with no fusion.
#include <doctest/doctest.h>

#include "tests/backends/agreement.hpp"

namespace {

struct HeadForm {
  bool tied;
  bool transposed;
  bool ignores;
};

testing::Network language_model(HeadForm form, int64_t tokens, int64_t vocabulary) {
  return {{{"input", pb::int64, {tokens}, vocabulary}, {"target", pb::int64, {tokens}, vocabulary}},
          [=](pb::Graph& g) {
            const pb::Node x = g.tanh(g.embedding(g.input("input"), vocabulary, 4, "embed"));
            g.output("x", x);  // or the session would also plan an inference of all logits
            const pb::Node logits =
                form.tied
                    ? g.linear(x, g.weight("embed.weight"), "head")
                    : g.linear(x, vocabulary, pb::Spec("head").set("transposed", form.transposed));
            g.minimize(
                g.softmax_cross_entropy(logits, g.input("target"),
                                        form.ignores ? pb::Spec().ignored_label(2) : pb::Spec()),
                0.5);
          }};
}

}  // namespace

TEST_CASE("a head and its loss in blocks give the loss and the gradients of the whole") {
  using namespace testing;
  Backend cpu("cpu");
  Backend reference("reference");
  for (const HeadForm form :
       {HeadForm{true, false, true}, HeadForm{false, false, false}, HeadForm{false, true, true}}) {
    const Network network = language_model(form, 347, 7);
    Session blocks(cpu, network);
    Session whole(reference, network, {.flags = 0});
    const auto products_of = [](const Session& session) {
      return std::ranges::count_if(session.info().kernels, [](const pb::KernelInfo& kernel) {
        return kernel.layer == "head" && kernel.pass == "forward" && kernel.flops > 0;
      });
    };
    CHECK(products_of(blocks) == 3);
    CHECK(products_of(whole) == 1);
    CHECK(blocks.train() == doctest::Approx(whole.train()).epsilon(1e-6));
    const Tensors found = blocks.gradients();
    for (const auto& [name, expected] : whole.gradients()) {
      CHECK(relative_error(found.at(name), expected) < 1e-5);
    }
    CHECK(verify_step(cpu, network, {.optimizer = adam(0.01)}) == "");
  }
}

TEST_CASE("training holds the logits of only one block of rows") {
  constexpr int64_t vocabulary = 10'000;
  testing::Backend cpu("cpu");
  const auto bytes_at = [&](int64_t tokens) {
    const testing::Network network = language_model({true, false, false}, tokens, vocabulary);
    return testing::Session(cpu, network, {.prepare = false}).info().memory_bytes;
  };
  CHECK(bytes_at(4096) < 600 * vocabulary * sizeof(float));
}
