// The CPU's attention kernels on their own, against plain loops in fp64: across their tiles, on
// each instruction set, and cut up for more threads than this machine has.
#include <doctest/doctest.h>

#include <cmath>
#include <deque>

#include "plugins/backends/cpu/kernels.hpp"
#include "tests/backends/instruction_sets.hpp"
#include "tests/backends/session.hpp"

namespace attention_kernels {
namespace {

using engine::Tensor;
using pb::Shape;

enum class Mask { none, padding, booleans, reals };

struct Case {
  const char* name;
  int64_t queries, keys, width, value_width;
  int64_t group = 1;
  bool causal = false;
  Mask mask = Mask::none;
  float dropout = 0;
  int64_t key_count = 0;
  double deviation = 2;  // of the scores
  int64_t batch = 1, key_heads = 2;
};

const std::vector<Case>& cases() {
  static const std::vector<Case> all{
      {"197 tokens", 197, 197, 5, 3},
      {"causal and grouped", 197, 197, 8, 17, 3, true},
      {"more keys than queries", 37, 301, 80, 64, 1, true},
      {"more queries than keys", 150, 45, 16, 5, 2, true},
      {"wide heads", 19, 21, 256, 128},
      {"a padded batch", 70, 141, 7, 9, 2, true, Mask::padding, 0, 0, 2, 3},
      {"a boolean mask", 81, 133, 6, 6, 2, false, Mask::booleans, 0, 0, 2, 2},
      {"a real mask and dropout", 131, 131, 9, 4, 2, true, Mask::reals, 0.3F, 0, 2, 2},
      {"large scores", 67, 270, 16, 16, 1, false, Mask::none, 0, 0, 60},
      {"one key", 20, 1, 1, 1},
      {"a cache in part, for a panel", 33, 200, 8, 8, 2, true, Mask::padding, 0, 150},
      {"decoding", 1, 300, 64, 64, 3, true, Mask::none, 0, 197, 2, 1, 3},
      {"decoding a padded batch", 1, 260, 5, 83, 2, true, Mask::padding, 0, 259, 60, 3},
      {"decoding a few queries", 5, 131, 80, 7, 6, true, Mask::reals, 0, 129},
      {"decoding more queries than keys", 4, 9, 256, 128, 1, true, Mask::booleans, 0, 2}};
  return all;
}

constexpr int64_t step = 3;

// Tensors in buffers of just their size, with NaN in the gaps, and a pool of any number of threads.
class Machine {
 public:
  Tensor add(const Shape& shape, const Shape& strides, PbType type,
             const std::function<double(int64_t)>& value = nullptr) {
    const Tensor tensor =
        Tensor{shape, type, engine::Layout::planar, static_cast<int32_t>(buffers_.size())}.viewed(
            shape, strides);
    addresses_.push_back(buffers_.emplace_back(tensor.span() * pb::size_of(type), 0xff).data());
    for (int64_t i = 0; value && i < tensor.count(); ++i) {
      with_element(tensor, i, [&]<class T>(T& element) { element = T(float(value(i))); });
    }
    return tensor;
  }

  template <class T = double>
  [[nodiscard]] std::vector<T> read(const Tensor& tensor) const {
    std::vector<T> values(tensor ? tensor.count() : 0);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      with_element(tensor, i, [&](auto element) { values[i] = static_cast<float>(element); });
    }
    return values;
  }

  // The tasks run one at a time, from the first or from the last.
  void run(const engine::Kernel& kernel, int32_t threads, bool backwards = false) {
    struct alignas(engine::alignment_bytes) Block {
      std::array<uint8_t, engine::alignment_bytes> bytes;
    };
    Block dirty{};
    dirty.bytes.fill(0xff);
    std::vector<Block> workspace(engine::aligned(kernel.workspace_bytes) / sizeof(Block) + 1,
                                 dirty);
    engine::StepBlock block;
    block.state.step = step;
    std::pair pool(threads, backwards);
    PbContext context = pb::serial_context();
    context.workspace = workspace.data();
    context.pool = &pool;
    context.parallel_for = [](void* given, int64_t count, PbTask task, void* closure) {
      const auto [size, reversed] = *static_cast<decltype(pool)*>(given);
      for (int64_t i = 0; i < count; ++i) {
        task(closure, reversed ? count - 1 - i : i, static_cast<int32_t>(size - 1 - i % size));
      }
    };
    kernel.run({context, &block, nullptr, addresses_});
    CHECK(workspace.back().bytes == dirty.bytes);
  }

 private:
  template <class Body>
  void with_element(const Tensor& tensor, int64_t index, const Body& body) const {
    pb::dispatch<float, pb::Bfloat16, uint8_t, int64_t>(tensor.type, [&]<class T>(T) {
      body(static_cast<T*>(
          addresses_[tensor.buffer])[engine::offset_of(index, tensor.shape, tensor.strides())]);
    });
  }

  std::deque<std::vector<uint8_t>> buffers_;
  std::vector<void*> addresses_;
};

// The first sample is padded on the left, and every seventh query of a full mask sees nothing.
Tensor mask_of(Machine& machine, const Case& each, const Shape& scores) {
  const pb::Random random(5);
  const auto keeps = [&](int64_t i) { return i / each.keys % 7 != 1 && random.uniform(i) < 0.7F; };
  const auto added = [&](const Shape& shape, PbType type, const auto& value) {
    return machine.add(shape, engine::row_major_strides(shape), type, value).broadcast_to(scores);
  };
  switch (each.mask) {
    case Mask::padding:
      return added({each.batch, 1, 1, each.keys}, pb::uint8,
                   [&](int64_t i) { return i >= each.keys * 2 / 3; });
    case Mask::booleans: return added({scores[1], each.queries, each.keys}, pb::uint8, keeps);
    case Mask::reals:
      return added({each.batch, 1, each.queries, each.keys}, pb::float32,
                   [&](int64_t i) { return keeps(i) ? 3.0 * random.uniform(i) : -HUGE_VAL; });
    default: return {};
  }
}

engine::AttentionBackward operands_of(Machine& machine, const Case& each, PbType type) {
  const int64_t heads = each.key_heads * each.group;
  uint64_t seed = 0;
  const auto tokens = [&](int64_t count, int64_t length, int64_t width, bool is_input) {
    const int64_t stride = count * width + (is_input ? 3 : 0);
    const auto value = [random = pb::Random(++seed)](int64_t i) { return random.normal(i); };
    return machine.add({each.batch, count, length, width}, {length * stride, width, stride, 1},
                       type, is_input ? std::function<double(int64_t)>(value) : nullptr);
  };
  const Shape sums{each.batch, heads, each.queries, 1};
  return {{each.deviation / std::sqrt(static_cast<double>(each.width)),
           each.causal,
           {each.dropout, pb::Random(9), 1000},
           tokens(heads, each.queries, each.width, true),
           tokens(each.key_heads, each.keys, each.width, true),
           tokens(each.key_heads, each.keys, each.value_width, true),
           mask_of(machine, each, {each.batch, heads, each.queries, each.keys}),
           each.key_count == 0
               ? Tensor{}
               : machine.add({1}, {1}, pb::int64, [&](int64_t) { return double(each.key_count); }),
           tokens(heads, each.queries, each.value_width, false),
           each.key_count == 0 ? machine.add(sums, engine::row_major_strides(sums), pb::float32)
                               : Tensor{}},
          tokens(heads, each.queries, each.value_width, true),
          tokens(heads, each.queries, each.width, false),
          tokens(each.key_heads, each.keys, each.width, false),
          tokens(each.key_heads, each.keys, each.value_width, false)};
}

double dot(const double* a, const double* b, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    sum += a[i] * b[i];
  }
  return sum;
}

void add_scaled(double factor, const double* from, double* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    to[i] += factor * from[i];
  }
}

// y, log_sums, dq, dk and dv.
std::array<std::vector<double>, 5> by_plain_loops(const Machine& machine, const Case& each,
                                                  const engine::AttentionBackward& op) {
  const std::vector<double> q = machine.read(op.forward.q);
  const std::vector<double> k = machine.read(op.forward.k);
  const std::vector<double> v = machine.read(op.forward.v);
  const std::vector<double> mask = machine.read(op.forward.mask);
  const std::vector<double> dy = machine.read(op.dy);
  const int64_t width = each.width;
  const int64_t wide = each.value_width;
  const int64_t rows = std::ssize(q) / width;
  std::array results{std::vector<double>(dy.size()), std::vector<double>(rows),
                     std::vector<double>(q.size()), std::vector<double>(k.size()),
                     std::vector<double>(v.size())};
  auto& [y, log_sums, dq, dk, dv] = results;
  const pb::Random random = op.forward.dropout.random.fork(step);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t first = row / each.queries / each.group * each.keys;
    const int64_t seen = (each.key_count > 0 ? each.key_count : each.keys) -
                         (each.causal ? each.queries - 1 - row % each.queries : 0);
    std::vector<double> powers;
    double total = 0;
    for (int64_t j = 0; j < seen; ++j) {
      const double given = mask.empty() ? 1 : mask[row * each.keys + j];
      // No score is beyond the exponentials of fp64.
      powers.push_back(
          std::exp(op.forward.scale * dot(&q[row * width], &k[(first + j) * width], width)) *
          (each.mask == Mask::reals ? std::exp(given) : given));
      total += powers.back();
    }
    if (total == 0) {
      continue;
    }
    log_sums[row] = std::log(total);
    const auto kept = [&](int64_t j) {
      return random.uniform(1000 + row * each.keys + j) >= each.dropout ? 1 / (1.0 - each.dropout)
                                                                        : 0;
    };
    for (int64_t j = 0; j < seen; ++j) {
      add_scaled(powers[j] / total * kept(j), &v[(first + j) * wide], &y[row * wide], wide);
      add_scaled(powers[j] / total * kept(j), &dy[row * wide], &dv[(first + j) * wide], wide);
    }
    const double mean = dot(&dy[row * wide], &y[row * wide], wide);
    for (int64_t j = 0; j < seen; ++j) {
      const double slope = op.forward.scale * powers[j] / total *
                           (kept(j) * dot(&dy[row * wide], &v[(first + j) * wide], wide) - mean);
      add_scaled(slope, &k[(first + j) * width], &dq[row * width], width);
      add_scaled(slope, &q[row * width], &dk[(first + j) * width], width);
    }
  }
  return results;
}

void check_case(const Case& each, PbType type) {
  Machine machine;
  const engine::AttentionBackward op = operands_of(machine, each, type);
  const auto expected = by_plain_loops(machine, each, op);
  const std::array results{op.forward.y, op.forward.log_sums, op.dq, op.dk, op.dv};
  // A score's rounding grows with its size. In bf16, so does what y's rounding does to dq and dk.
  const double tolerance = (type == pb::float32 ? 1e-6 : 0x1p-8) * each.deviation;
  const auto check_on = [&](int32_t threads) {
    INFO(each.name, " in ", pb::to_string(type), " on ", threads, " threads");
    machine.run(cpu::make_kernel(op.forward, threads), threads);
    if (each.key_count == 0) {
      machine.run(cpu::make_kernel(op, threads), threads);
    }
    for (size_t i = 0; i < (each.key_count == 0 ? results.size() : 1); ++i) {
      INFO("result ", i);
      const double error = testing::relative_error(
          machine.read<float>(results.at(i)), {expected.at(i).begin(), expected.at(i).end()}, 1);
      CHECK(error < (i == 0 && type != pb::float32 ? 0x1p-8 : tolerance));
    }
    // Nothing that one run left may pass for the next one's work.
    machine.run({"",
                 [&](const engine::Frame& frame) {
                   for (const Tensor& result : results) {
                     std::fill_n(frame.at<uint8_t>(result), result ? result.bytes() : 0, 0xff);
                   }
                 }},
                1);
  };
  testing::for_each_instruction_set([&](const std::string& /*name*/) { check_on(1); });
  for (const int32_t threads : {2, 5, 64}) {
    check_on(threads);
  }
}

}  // namespace

TEST_CASE("attention's kernels agree with plain loops") {
  for (const Case& each : cases()) {
    check_case(each, pb::float32);
    check_case(each, pb::bfloat16);
  }
}

TEST_CASE("attention's gradients have the same bits in whatever order the threads run") {
  Machine machine;
  const engine::AttentionBackward op = operands_of(machine, cases()[1], pb::float32);
  const auto gradients = [&](bool backwards) {
    machine.run(cpu::make_kernel(op.forward, 7), 7, backwards);
    machine.run(cpu::make_kernel(op, 7), 7, backwards);
    return std::array{machine.read(op.dq), machine.read(op.dk), machine.read(op.dv)};
  };
  CHECK(gradients(false) == gradients(true));
}

TEST_CASE("a key that is not a number reaches the result of attention") {
  for (const int64_t queries : {1, 20}) {
    Machine machine;
    engine::Attention op = operands_of(machine, {"", queries, 200, 1, 1}, pb::float32).forward;
    op.log_sums = {};
    op.k = machine.add(op.k.shape, op.k.strides(), pb::float32,
                       [](int64_t i) { return i % 200 == 70 ? NAN : 1; });
    testing::for_each_instruction_set([&](const std::string& /*name*/) {
      machine.run(cpu::make_kernel(op, 4), 4);
      CHECK(std::ranges::all_of(machine.read(op.y), [](double y) { return std::isnan(y); }));
    });
  }
}

TEST_CASE("a count of keys beyond the cache is an error and not an overrun") {
  Machine machine;
  const Case each{.queries = 1, .keys = 9, .width = 4, .value_width = 4, .key_count = 10};
  CHECK_THROWS_WITH(
      machine.run(cpu::make_kernel(operands_of(machine, each, pb::float32).forward, 1), 1),
      doctest::Contains("10 keys, in a cache of 9"));
}

}  // namespace attention_kernels
