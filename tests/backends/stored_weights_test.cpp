// Inference on weights that are held in bf16, int8 or int4.
#include <doctest/doctest.h>

#include <cmath>

#include "tests/backends/agreement.hpp"
#include "tests/backends/instruction_sets.hpp"
#include "tests/backends/stored_layers.hpp"

using namespace testing;
using doctest::Contains;

namespace {

const Setup with_stored_weights{.phase = PB_PHASE_INFER};
constexpr std::array storages{"bf16", "int8", "int4"};

Network one_product(const std::string& storage, int64_t rows, int64_t depth, int64_t columns) {
  return {{{"input", pb::float32, {depth}}},
          [=](pb::Graph& g) {
            g.output("y", g.linear(g.input("input"), columns, pb::Spec("fc").storage(storage)));
          },
          rows};
}

// Rounding to int8 leaves these as they are, since each run's largest is 127 times a power of 2.
std::vector<double> exactly_roundable(int64_t rows, int64_t depth) {
  std::vector<double> values;
  for (int64_t i = 0; i < rows * depth; ++i) {
    const int64_t step = i % depth;
    const int64_t code = step % 16 == 0 ? (i % 3 == 0 ? -127 : 127) : (i * i * 7) % 255 - 127;
    values.push_back(std::ldexp(code, -static_cast<int>((step / 32 + i / depth) % 5)));
  }
  return values;
}

// Against plain loops over the weights that the model gives back.
double error_of_product(Session& session, int64_t rows, int64_t depth, int64_t columns) {
  const std::vector<double> x = exactly_roundable(rows, depth);
  session.set_field(0, x);
  auto weights = session.weights();
  std::vector<float> expected;
  for (int64_t i = 0; i < rows * columns; ++i) {
    double sum = weights["fc.bias"][i % columns];
    for (int64_t k = 0; k < depth; ++k) {
      sum += x[i / columns * depth + k] * weights["fc.weight"][i % columns * depth + k];
    }
    expected.push_back(static_cast<float>(sum));
  }
  return relative_error(session.infer().at("y"), expected);
}

std::string complaint_about(const std::function<void()>& action) {
  try {
    action();
  } catch (const pb::Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace

TEST_CASE("products with stored weights are exact at every size and on every instruction set") {
  const auto check_all = [](const std::string& /*name*/) {
    Backend cpu("cpu", 3);
    for (const std::string storage : storages) {
      for (const auto& [rows, depth, columns] : {std::array{1, 1, 1},
                                                 {1, 97, 531},
                                                 {2, 32, 16},
                                                 {3, 33, 47},
                                                 {4, 64, 50},
                                                 {5, 7, 80},
                                                 {11, 161, 17},
                                                 {103, 40, 70}}) {
        INFO(storage, ", ", rows, " x ", depth, " x ", columns);
        Session session(cpu, one_product(storage, rows, depth, columns), with_stored_weights);
        CHECK(error_of_product(session, rows, depth, columns) < 1e-6);
        CHECK(session.verify().notes.empty());
      }
    }
  };
  for_each_instruction_set(check_all);
  check_all("the best, which may have VNNI");
}

TEST_CASE("the largest codes of both factors overflow no sum") {
  for_each_instruction_set([](const std::string& /*name*/) {
    Backend cpu("cpu");
    for (const char* storage : {"int8", "int4"}) {
      for (const double x : {-1, 1}) {
        Session session(cpu, one_product(storage, 1, 64, 2), with_stored_weights);
        std::vector<float> weights(128, 0.875F);
        std::fill_n(weights.begin(), 65, -1);
        session.write("fc.weight", weights);
        session.write("fc.bias", {0, 0});
        session.set_field(0, std::vector<double>(64, x));
        const std::vector<float> y = session.infer().at("y");
        CHECK(y[0] == doctest::Approx(-64 * x).epsilon(0.005));
        CHECK(y[1] == doctest::Approx((63 * 0.875 - 1) * x).epsilon(0.005));
      }
    }
  });
}

TEST_CASE("a network of stored weights gives what its dequantised weights give, and is verified") {
  Backend cpu("cpu");
  Backend reference("reference");
  for (const std::string storage : storages) {
    for (const int64_t rows : {1, 9}) {
      INFO(storage, ", ", rows, " rows");
      Session exact(reference, stored_layers(storage, rows), with_stored_weights);
      Session plain(reference, stored_layers("", rows), with_stored_weights);
      for (const auto& [name, values] : exact.weights()) {
        plain.write(name, values);
      }
      const std::vector<float> expected = plain.infer().at("logits");
      CHECK(relative_error(exact.infer().at("logits"), expected) < 1e-7);
      for (const int32_t precision : precisions_of_cpu(cpu)) {
        Session actual(cpu, stored_layers(storage, rows),
                       {.precision = precision, .phase = PB_PHASE_INFER});
        CHECK(actual.weights() == exact.weights());
        const bool rounds = storage != "bf16" || precision != PB_PRECISION_FP32;
        CHECK(relative_error(actual.infer().at("logits"), expected) < (rounds ? 2e-2 : 1e-6));
        CHECK(actual.report().properties.at("activations").starts_with("rounded") ==
              (storage != "bf16"));
        CHECK(actual.verify().notes.empty());
      }
    }
  }
}

TEST_CASE("quantising loses less than rounding each block by its largest value, at any scale") {
  constexpr int64_t depth = 320;
  constexpr int64_t columns = 40;
  Backend cpu("cpu");
  const pb::Random random(5);
  for (const auto& [storage, largest_code] : {std::pair{"int8", 127.0F}, {"int4", 7.0F}}) {
    for (const float size : {1e-20F, 1.0F, 1e18F}) {
      std::vector<float> given(depth * columns);
      for (int64_t i = 0; i < std::ssize(given); ++i) {
        given[i] = size * (random.uniform(3 * i) + random.uniform(3 * i + 1) - 1);
      }
      std::fill_n(given.begin(), 32, 0);
      std::vector<float> plain = given;
      for (auto block = plain.begin() + 32; block != plain.end(); block += 32) {
        const auto [least, most] = std::minmax_element(block, block + 32);
        const float step = std::max(-*least, *most) / largest_code;
        std::transform(block, block + 32, block,
                       [=](float value) { return std::round(value / step) * step; });
      }
      Session session(cpu, one_product(storage, 1, depth, columns), with_stored_weights);
      session.write("fc.weight", given);
      const std::vector<float> found = session.weights().at("fc.weight");
      INFO(storage, " at ", size);
      CHECK(relative_error(found, given) < 0.98 * relative_error(plain, given));
      CHECK(std::count(found.begin(), found.begin() + 32, 0) == 32);
    }
  }
}

TEST_CASE("a model holds its stored weights alone, and says in how many bits") {
  constexpr int64_t width = 1024;
  Backend cpu("cpu");
  for (const auto& [storage, bits] : {std::pair{"bf16", 16.0}, {"int8", 8.5}, {"int4", 4.5}}) {
    Session session(cpu, one_product(storage, 1, width, width), with_stored_weights);
    CHECK(static_cast<double>(session.info().memory_bytes) < width * width * bits / 8 + 65'536);
    CHECK(session.info().parameters == width * width + width);
    CHECK(session.report().metrics.at("bits_per_weight") ==
          doctest::Approx((width * bits + 32) / (width + 1)));
  }
}

TEST_CASE("an input that is not finite reaches the output through the rounding") {
  for_each_instruction_set([](const std::string& /*name*/) {
    Backend cpu("cpu");
    for (const double bad : {double{NAN}, double{INFINITY}}) {
      Session session(cpu, one_product("int4", 1, 40, 3), with_stored_weights);
      std::vector<double> x(40, 1);
      x[35] = bad;
      session.set_field(0, x);
      CHECK(!std::isfinite(session.infer().at("y")[2]));
    }
  });
}

TEST_CASE("a fault in the scale of a single block is called wrong") {
  const std::string planted = test_plugins() + "/planted/planted.so";
  Backend misreading(planted, "misread_scale");
  Backend damaging(planted, "damaged_scale");
  for (const char* storage : {"int8", "int4"}) {
    for (const int64_t rows : {1, 20}) {
      const Network network = one_product(storage, rows, 576, 1'500);
      CHECK(verify_step(misreading, network, with_stored_weights) ==
            Contains("with a fault' gave"));
      Session session(damaging, network, with_stored_weights);
      session.infer();
      CHECK(complaint_about([&] { session.verify(); }) ==
            "the stored weight 'fc.weight' has changed since it was loaded");
    }
  }
}

TEST_CASE("what cannot be stored is refused with its cause") {
  Backend cpu("cpu");
  const Network network = one_product("int8", 1, 40, 3);
  CHECK(complaint_about([&] { Session(cpu, network); }) ==
        Contains("its 'storage' is int8, but training updates weights in fp32"));
  CHECK(complaint_about([&] { Session(cpu, one_product("int3", 1, 4, 3), with_stored_weights); }) ==
        Contains("'storage' is 'int3', but must be bf16, int8 or int4"));
  CHECK(complaint_about([&] {
          std::vector<float> weights(120, 1);
          weights[77] = INFINITY;
          Session(cpu, network, with_stored_weights).write("fc.weight", weights);
        }) == Contains("the weight 'fc.weight': it holds inf, which int8 cannot store"));
  const Network added{{{"input", pb::float32, {4}}}, [](pb::Graph& g) {
                        const pb::Node w = g.parameter({3, 4}, pb::Spec("w").storage("int4"));
                        g.output("y", g.add(g.input("input"), w, "sum"));
                      }};
  CHECK(complaint_about([&] { Session(cpu, added, with_stored_weights); }) ==
        Contains("layer 'sum' cannot read 'w' in int4"));
  Backend lacking(test_plugins() + "/planted/planted.so", "no_integer_products");
  CHECK(complaint_about([&] { Session(lacking, network, with_stored_weights); }) ==
        Contains("this device has no kernel for weights in int8"));
}
