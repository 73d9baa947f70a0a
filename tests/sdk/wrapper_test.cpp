#include <doctest/doctest.h>
#include <plugbench/plain_c.h>

#include <plugbench/accuracy.hpp>
#include <plugbench/random.hpp>
#include <plugbench/update_rule.hpp>

namespace {

struct Square {
  static constexpr int state_count = 0;
  void begin(const pb::StepState& /*step*/) {}
  float operator()(float /*weight*/, float gradient, float* /*state*/) const {
    return gradient * gradient;
  }
};

struct Normalize {
  static constexpr int state_count = 1;
  const double* squares;
  float norm = 0;
  void begin(const pb::StepState& /*step*/) { norm = static_cast<float>(std::sqrt(*squares)); }
  float operator()(float weight, float gradient, float* state) const {
    *state += 1;
    return weight - gradient / norm;
  }
};

struct Older {
  uint64_t size;
  int64_t first;
};

struct Newer {
  uint64_t size;
  int64_t first;
  int64_t added;
};

// The least that a whole model must have.
struct Bare {
  explicit Bare(const PbModelRequest& /*request*/) {}
  static pb::ModelInfo info() { return {}; }
  void prepare() {}
  void step(const PbStep& /*step*/) {}
};

struct Readable : Bare {
  using Bare::Bare;
  void read(int32_t /*what*/, int64_t /*index*/, float* /*values*/) const {}
};

}  // namespace

TEST_CASE("an exception crosses the ABI as a status with its message") {
  const auto crossing = [](void (*body)()) {
    try {
      pb::call([body](const PbError* error) { return pb::guard(error, body); });
    } catch (const pb::Error& error) {
      return std::to_string(error.status()) + " " + error.what();
    }
    return std::string("nothing");
  };
  CHECK(crossing([] {}) == "nothing");
  CHECK(crossing([] { throw pb::Unsupported("no"); }) == "2 no");
  CHECK(crossing([] { throw std::out_of_range("far"); }) == "1 far");
  CHECK(crossing([] { throw std::bad_alloc(); }) == "3 the host ran out of memory");
  CHECK(crossing([] { throw 1; }) == "1 an exception that is not a std::exception was thrown");
}

TEST_CASE("an exception in a task reaches the caller of the loop") {
  const auto body = [](int64_t task, int32_t /*thread*/) {
    if (task >= 2) {
      throw pb::Error("task " + std::to_string(task));
    }
  };
  CHECK_THROWS_WITH(pb::parallel_for(pb::serial_context(), 5, body), "task 2");
}

TEST_CASE("options keep their types across the ABI") {
  pb::Options options;
  options.set("flag", true).set("count", 3).set("rate", 0.5).set("name", "x");
  options.set("shape", pb::Shape{1, 2}).set("means", std::vector<double>{0.5});
  const pb::Options crossed(pb::PackedOptions(options).get());
  CHECK(crossed.all() == options.all());
  CHECK(crossed.text("name") == "x");
  CHECK_THROWS_WITH((void)crossed.real("count"), "'count' must be a real");
  CHECK_THROWS_WITH((void)crossed.real("absent"), "'absent' has no value; set it");
}

TEST_CASE("a rule can use a norm and writes state and the 16-bit copy unless the step is skipped") {
  constexpr int64_t count = 40000;
  std::vector<float> weights(count, 1);
  std::vector<float> visits(count);
  const std::vector<float> gradient(count, 6);
  std::vector<pb::Bfloat16> copy(count);
  std::vector<double> workspace(PB_OPTIMIZER_WORKSPACE_BYTES / sizeof(double));
  pb::StepState step{PB_STEP_STATE_SIZE, 0, 1, 1, 0.5F, 2, 0};
  PbContext context = pb::serial_context();
  context.state = &step;
  context.workspace = workspace.data();
  float* const state = visits.data();
  const pb::Update update{PB_UPDATE_SIZE,  "w",    2,           count,       weights.data(),
                          gradient.data(), &state, copy.data(), pb::bfloat16};

  const double* squares = pb::sum<0>(context, update, Square{});
  CHECK(*squares == 9 * count);
  pb::for_each(context, update, Normalize{squares});
  step.skip = 1;
  pb::for_each(context, update, Normalize{squares});
  CHECK(weights == std::vector<float>(count, 1 - 3.0F / 600));
  CHECK(visits == std::vector<float>(count, 1));
  CHECK(copy.back().bits == pb::Bfloat16(weights.back()).bits);
}

TEST_CASE("accuracy averages the logits of a group across batches and ignores filler rows") {
  pb::Accuracy accuracy({{}, {4, {pb::labels("target", 2)}}, {{"output", {3, 2}}}});
  const auto add = [&](int64_t valid, std::vector<int64_t> groups, std::vector<int64_t> labels,
                       std::vector<float> logits) {
    const PbTensor field{labels.data(), {}, 0, pb::int64};
    const PbTensor output{logits.data(), {}, 0, pb::float32};
    accuracy.add({PB_EVALUATOR_BATCH_SIZE, valid, groups.data(), &field, &output});
  };
  add(3, {0, 1, 1}, {0, 1, 1}, {0, 1, 1, 0, 1, 0});
  add(1, {1, 0, 1}, {1, 0, 0}, {0, 3, 9, 0, 9, 0});
  double found = -1;
  const PbReport sink{PB_REPORT_SIZE, &found, [](void* self, const char* /*name*/, double value) {
                        *static_cast<double*>(self) = value;
                      }};
  accuracy.finish(pb::Report(&sink));
  CHECK(found == 0.5);
}

TEST_CASE("random numbers are even and their forks are unrelated") {
  const pb::Random random(0);
  std::vector<int> cells(16);
  for (int64_t i = 0; i < 16000; ++i) {
    const auto quarter = [i](const pb::Random& each) {
      return static_cast<int>(4 * each.uniform(i));
    };
    ++cells[4 * quarter(random.fork(1)) + quarter(random.fork(2))];
  }
  CHECK(*std::min_element(cells.begin(), cells.end()) > 880);
  CHECK(*std::max_element(cells.begin(), cells.end()) < 1120);
  CHECK(random.fork("ab").bits(0) != random.fork("ba").bits(0));
}

TEST_CASE("normal random numbers have the normal's mean, variance and tails") {
  constexpr int count = 40000;
  double total = 0;
  double squares = 0;
  double far = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double value = pb::Random(3).normal(i);
    total += value;
    squares += value * value;
    far += std::abs(value) > 1.96 ? 1 : 0;
  }
  CHECK(std::abs(total / count) < 0.02);
  CHECK(std::abs(squares / count - 1) < 0.03);
  CHECK(std::abs(far / count - 0.05) < 0.005);
}

TEST_CASE("a copy of an older or a newer struct holds just what both sides know") {
  const Newer cut{sizeof(Older), 5, 7};
  const Newer grown = pb::copy_of(&cut);
  CHECK((grown.size == sizeof(Older) && grown.first == 5 && grown.added == 0));
  Newer in_c{1, 1, 1};
  pb_copy_struct(&in_c, sizeof in_c, &cut);
  CHECK((in_c.size == sizeof(Older) && in_c.first == 5 && in_c.added == 0));

  const Older longer{sizeof(Newer), 5};
  CHECK(pb::copy_of(&longer).size == sizeof(Older));
  Older shrunk{};
  pb_copy_struct(&shrunk, sizeof shrunk, &longer);
  CHECK((shrunk.size == sizeof(Older) && shrunk.first == 5));
}

TEST_CASE("plain C gets the wrapper's options, errors and random numbers") {
  const pb::PackedOptions options(pb::Options().set("count", 3).set("rate", 0.5));
  CHECK(pb_find_value(options.get(), "rate")->real == 0.5);
  CHECK(pb_find_value(options.get(), "rat") == nullptr);
  const auto failing = [](const PbError* error) { return pb_fail(error, PB_FAILED, "row %d", 4); };
  CHECK_THROWS_WITH(pb::call(failing), "row 4");
  const PbRandom random = pb_random_fork(pb_random(9), 2);
  CHECK(pb_random_bits(random, 5) == pb::Random(9).fork(2).bits(5));
  CHECK(pb_random_uniform(random, 5) == pb::Random(9).fork(2).uniform(5));
}

TEST_CASE("a whole model offers only the optional members that it has") {
  const PbModelInterface bare = pb::ModelAdapter<Bare>::table();
  CHECK((bare.step != nullptr && bare.read == nullptr && bare.write == nullptr));
  const PbModelInterface readable = pb::ModelAdapter<Readable>::table();
  CHECK((readable.read != nullptr && readable.write == nullptr));
}
