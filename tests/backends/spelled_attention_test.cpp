// Attention as exporters spell it out, with each kind of mask.
#include <cmath>
#include <limits>
#include <numeric>

#include "tests/backends/spelled_out.hpp"

namespace testing::rows {
namespace {

constexpr double lowest_float = std::numeric_limits<float>::lowest();
constexpr int64_t tokens = 11;

// Each is [3, 4, tokens, 5].
struct Heads {
  Node q, k, v;
};

// The field "keep" is 0 or 1 for each key. `body` gives what attention does.
Network with_heads(const std::function<Node(Graph&, Heads)>& body) {
  Network network = around({tokens, 6}, [body](Graph& g, Node x) {
    const auto heads = [&] {
      return g.transpose(g.reshape(g.linear(x, 20), {3, tokens, 4, 5}), {0, 2, 1, 3});
    };
    return body(g, {heads(), heads(), heads()});
  });
  network.fields.push_back({"keep", pb::int64, {1, 1, tokens}, 2});
  return network;
}

Node scores_of(Graph& g, Heads heads) {
  return g.divide(g.matmul(heads.q, g.transpose(heads.k, {0, 1, 3, 2})), g.scalar(2));
}

Network with_scores(const Body& change) {
  return with_heads([change](Graph& g, Heads heads) {
    return g.matmul(g.softmax(change(g, scores_of(g, heads)), "softmax"), heads.v);
  });
}

// Each query sees its own key, so many later ones, and all before.
Node triangle(Graph& g, int64_t later = 0) {
  std::vector<int64_t> places(tokens);
  std::iota(places.begin(), places.end(), 0);
  const Node keys = g.integer_constant({tokens}, places);
  return g.less_equal(keys, g.add(g.reshape(keys, {tokens, 1}), g.integer_constant({1}, {later})));
}

// The first queries of some samples are left no key.
Node padded_triangle(Graph& g) {
  return g.logical_and(triangle(g), g.input("keep"));
}

Node as_numbers(Graph& g, Node kept, double hidden) {
  return g.where(kept, g.scalar(0), g.scalar(hidden));
}

void check_attention(In phases, const Network& network) {
  check_kernel("softmax: tiled attention", phases, network);
}

double attention_figure(const Network& network, double pb::KernelInfo::* figure) {
  Backend cpu("cpu");
  for (const pb::KernelInfo& kernel :
       Session(cpu, network, {.phase = PB_PHASE_INFER}).info().kernels) {
    if (kernel.implementation == "tiled attention") {
      return kernel.*figure;
    }
  }
  return NAN;
}

}  // namespace

TEST_CASE("attention that is spelled out runs as one kernel") {
  check_attention(In::both_phases, with_scores([](Graph&, Node scores) { return scores; }));
  // As PyTorch's exporters write scaled_dot_product_attention.
  check_attention(
      In::both_phases, with_heads([](Graph& g, Heads heads) {
        const Node flipped = g.transpose(g.reshape(heads.k, {12, tokens, 5}), {0, 2, 1});
        const Node root = g.scalar(0.75);
        const Node scores = g.matmul(g.multiply(heads.q, root),
                                     g.multiply(g.reshape(flipped, {3, 4, 5, tokens}), root));
        const Node p =
            g.softmax(g.add(scores, as_numbers(g, padded_triangle(g), -HUGE_VAL)), "softmax");
        return g.matmul(g.dropout(g.where(g.is_nan(p), g.scalar(0), p), 0.25), heads.v);
      }));
  // With the heads in the batch, but for the mask.
  check_attention(
      In::both_phases, with_heads([](Graph& g, Heads heads) {
        const auto flat = [&](Node x) { return g.reshape(x, {12, tokens, -1}); };
        const Node scores = g.matmul(flat(heads.q), g.transpose(flat(heads.k), {0, 2, 1}));
        const Node masked =
            g.add(g.reshape(scores, {3, 4, tokens, tokens}), noise(g, {3, 1, tokens, tokens}));
        return g.reshape(g.matmul(g.softmax(flat(masked), "softmax"), flat(heads.v)), {3, -1});
      }));
}

TEST_CASE("a query whose keys are all hidden by a finite number weighs them alike") {
  for (const double hidden : {-1e4, -1e9, lowest_float}) {
    check_attention(In::both_phases, with_scores([=](Graph& g, Node scores) {
                      return g.where(g.logical_not(padded_triangle(g)), g.scalar(hidden), scores);
                    }));
  }
  // Training would lose such a query's softmax in the logarithm that it keeps.
  check_attention(In::inference, with_scores([](Graph& g, Node scores) {
                    return g.add(as_numbers(g, padded_triangle(g), lowest_float), scores);
                  }));
  check_attention(In::inference, with_scores([](Graph& g, Node scores) {
                    const Node padding = g.multiply(g.subtract(g.scalar(1), g.input("keep")),
                                                    g.scalar(lowest_float / 4));
                    return g.add(g.where(triangle(g), scores, g.scalar(lowest_float / 4)), padding);
                  }));
}

TEST_CASE("a mask that comes with the batch reaches attention with no further kernel") {
  const Network network = with_scores([](Graph& g, Node scores) {
    const Node keep = g.broadcast(g.input("keep"), {3, 1, tokens, tokens});
    return g.add(scores, g.multiply(g.subtract(g.scalar(1), keep), g.scalar(-1e4)));
  });
  check_attention(In::inference, network);
  const std::string kernels = kernels_of(network, PB_PHASE_INFER);
  CHECK(kernels.find("softmax:") == kernels.rfind("softmax:"));
  // One number for each key, and not for each query too.
  CHECK(attention_figure(network, &pb::KernelInfo::bytes) ==
        (4 * (tokens * 3 * 4 * 5) + 3 * tokens) * sizeof(float));
}

TEST_CASE("a constant mask that is causal, or hides nothing, is never read") {
  const auto bytes_with = [](const std::function<Node(Graph&)>& mask) {
    const Network network =
        with_scores([=](Graph& g, Node scores) { return g.add(scores, mask(g)); });
    check_attention(In::both_phases, network);
    return attention_figure(network, &pb::KernelInfo::bytes);
  };
  constexpr double operand_bytes = 4 * (tokens * 3 * 4 * 5) * sizeof(float);
  CHECK(bytes_with([](Graph& g) { return as_numbers(g, triangle(g), lowest_float); }) ==
        operand_bytes);
  CHECK(bytes_with([](Graph& g) { return g.constant({3, 1, tokens, tokens}, {0}); }) ==
        operand_bytes);
  CHECK(bytes_with([](Graph& g) { return as_numbers(g, triangle(g, 1), lowest_float); }) >
        operand_bytes);
  CHECK(bytes_with([](Graph& g) { return as_numbers(g, triangle(g), -3); }) > operand_bytes);
}

TEST_CASE("keys and values that are repeated for groups of heads are read once") {
  const auto bytes_with = [](const Shape& once) {
    const Network network = with_heads([=](Graph& g, Heads heads) {
      for (Node* each : {&heads.k, &heads.v}) {
        const Node few = g.reshape(g.slice(*each, 1, 0, 2), once);
        *each = g.reshape(g.broadcast(few, {3, 2, 2, tokens, 5}), {3, 4, tokens, 5});
      }
      return g.matmul(g.softmax(scores_of(g, heads), "softmax"), heads.v);
    });
    check_attention(In::both_phases, network);
    return attention_figure(network, &pb::KernelInfo::bytes);
  };
  // The second repeats the heads as a whole, and not each in its place.
  CHECK(bytes_with({3, 2, 1, tokens, 5}) == 0.75 * bytes_with({3, 1, 2, tokens, 5}));
}

TEST_CASE("what only resembles attention, or has its probabilities read, is left as it is") {
  check_attention(In::neither_phase, with_heads([](Graph& g, Heads heads) {
                    return g.matmul(g.softmax(scores_of(g, heads), Spec("softmax").axis(2)),
                                    heads.v);
                  }));
  check_attention(In::neither_phase, with_heads([](Graph& g, Heads heads) {
                    const Node p = g.softmax(scores_of(g, heads), "softmax");
                    return joined(g, {g.matmul(p, heads.v), p});
                  }));
  check_attention(In::neither_phase, with_scores([](Graph& g, Node scores) {
                    return g.where(triangle(g), scores, g.scalar(-2));
                  }));
  check_attention(In::neither_phase,
                  with_scores([](Graph& g, Node scores) { return g.tanh(scores); }));
}

TEST_CASE("a mask of the lowest float gives in 16 bits what it does in 32") {
  const Network network = with_scores([](Graph& g, Node scores) {
    // The mask is of the compute type, and a part of it is multiplied by 0.
    const Node kept =
        g.multiply(g.cast(padded_triangle(g), "real"), g.cast(g.equal(scores, scores), "real"));
    const Node ones = g.where(g.is_nan(scores), scores, kept);
    const Node mask = g.multiply(g.subtract(g.scalar(1), ones), g.scalar(lowest_float));
    return g.add(scores, g.multiply(mask, g.subtract(g.scalar(1), ones)));
  });
  const Network plain = with_scores([](Graph& g, Node scores) {
    return g.add(scores, as_numbers(g, padded_triangle(g), lowest_float));
  });
  Backend reference("reference");
  Backend rounding(test_plugins() + "/rounding.so", "rounding");
  for (const Network& each : {network, plain}) {
    const Tensors expected =
        Session(reference, each, {.flags = 0, .phase = PB_PHASE_INFER}).infer();
    for (const int32_t precision : {PB_PRECISION_BF16, PB_PRECISION_FP16}) {
      for (const uint32_t flags : {0U, uint32_t{PB_MODEL_FUSION}}) {
        Session session(rounding, each,
                        {.precision = precision, .flags = flags, .phase = PB_PHASE_INFER});
        CHECK(relative_error(session.infer().at("y"), expected.at("y")) < 0.03);
        CHECK_NOTHROW(session.verify());
      }
    }
  }
}

}  // namespace testing::rows
