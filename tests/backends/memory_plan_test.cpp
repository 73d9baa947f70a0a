#include "plugins/backends/passes/memory_plan.hpp"

#include <doctest/doctest.h>

#include <plugbench/random.hpp>

#include "plugins/backends/passes/occupancy.hpp"

namespace engine {

TEST_CASE("no buffer is overwritten while a later step still reads it") {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const pb::Random random(seed);
    int64_t draws = 0;
    const auto below = [&](size_t bound) {
      return random.below(static_cast<int64_t>(bound), draws++);
    };
    Buffers buffers;
    Program program;
    Tensors made{buffers.add_bytes(Storage::field, 300)};
    for (int i = 0; i < 30; ++i) {
      const Tensor source = made[made.size() - 1 - below(std::min<size_t>(made.size(), 4))];
      const Tensor other = made[below(made.size())];
      made.push_back(buffers.add_bytes(Storage::arena, 300 * (1 + below(3))));
      Step step{"", Pass::forward, Kernel{}, {source, other, made.back()}};
      for (const Tensor& input : {source, other}) {
        if (below(2) == 0) {
          step.overwritable.emplace_back(input, made.back());
        }
      }
      step.workspace = buffers.add_bytes(Storage::arena, 500 * below(2));
      program.steps.push_back(step);
    }
    program.outputs = {made[1 + below(30)]};

    // Each byte of the arena remembers the buffer that last wrote it.
    std::vector<BufferId> arena(plan_arena(program, buffers), -1);
    const auto bytes_of = [&](const Tensor& tensor) {
      const bool placed = tensor && buffers[tensor.buffer].storage == Storage::arena;
      return placed ? std::span(arena).subspan(buffers[tensor.buffer].offset, tensor.bytes())
                    : std::span<BufferId>();
    };
    const auto intact = [&](const Tensor& tensor) {
      return std::ranges::count(bytes_of(tensor), tensor.buffer) == std::ssize(bytes_of(tensor));
    };
    bool sound = true;
    for (const Step& step : program.steps) {
      const Tensor& result = step.operands[2];
      std::ranges::fill(bytes_of(step.workspace), step.workspace.buffer);
      sound = sound && intact(step.operands[0]) && intact(step.operands[1]);
      std::ranges::fill(bytes_of(result), result.buffer);
      for (const Tensor& kept : {step.operands[0], step.operands[1], step.workspace}) {
        const bool in_place = std::ranges::any_of(step.overwritable,
                                                  [&](const auto& pair) {
                                                    return pair.first.buffer == kept.buffer;
                                                  }) &&
                              bytes_of(kept).data() == bytes_of(result).data();
        sound = sound && (in_place || intact(kept));
      }
      sound = sound && buffers[result.buffer].offset % alignment_bytes == 0;
    }
    INFO("seed ", seed);
    CHECK((sound && intact(program.outputs[0])));
  }
}

TEST_CASE("a buffer takes the lowest gap that is free for its whole life") {
  constexpr size_t steps = 37;
  const pb::Random random(1);
  int64_t draws = 0;
  Occupancy occupancy(steps);
  std::vector<std::vector<bool>> taken(steps, std::vector<bool>(2000));
  for (int i = 0; i < 200; ++i) {
    const size_t first = random.below(steps, draws++);
    const size_t last =
        std::min<size_t>(first + random.below(i % 2 == 0 ? 4 : 30, draws++), steps - 1);
    const uint64_t bytes = 1 + random.below(9, draws++);
    uint64_t lowest = 0;
    for (uint64_t byte = 0; byte < lowest + bytes; ++byte) {
      for (size_t step = first; step <= last; ++step) {
        lowest = taken[step][byte] ? byte + 1 : lowest;
      }
    }
    REQUIRE(occupancy.free_offset(first, last, bytes, SIZE_MAX) == lowest);
    // A search that gives up early wastes memory, but shares none.
    const uint64_t offset = occupancy.free_offset(first, last, bytes, i % 5 == 0 ? 1 : SIZE_MAX);
    occupancy.take(first, last, offset, offset + bytes);
    for (size_t step = first; step <= last; ++step) {
      const auto begin = taken[step].begin() + static_cast<int64_t>(offset);
      REQUIRE(std::count(begin, begin + static_cast<int64_t>(bytes), true) == 0);
      std::fill_n(begin, bytes, true);
    }
  }
}

TEST_CASE("what the prefill leaves for decoding outlives every round, and the rest is shared") {
  Buffers buffers;
  const auto make = [&] { return buffers.add_bytes(Storage::arena, alignment_bytes); };
  const Tensor scores = make();
  const Tensor table = make();
  const Tensor picked = make();
  const Tensor logits = make();
  Program program;
  program.steps = {{"", Pass::forward, Kernel{}, {scores, table}},
                   {"", Pass::decode, Kernel{}, {table, picked}, {{table, picked}}},
                   {"", Pass::decode, Kernel{}, {picked, logits}}};
  CHECK(plan_arena(program, buffers) == 2 * alignment_bytes);
  CHECK(buffers[picked.buffer].offset == buffers[table.buffer].offset);

  program.decode_steps = 2;
  CHECK(plan_arena(program, buffers) == 3 * alignment_bytes);
  for (const Tensor& other : {scores, picked, logits}) {
    CHECK(buffers[other.buffer].offset != buffers[table.buffer].offset);
  }
}

}  // namespace engine
