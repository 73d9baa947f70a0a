// The checks that several processes make together, through the collective.
#include <algorithm>
#include <bit>
#include <cmath>
#include <format>
#include <plugbench/random.hpp>
#include <thread>

#include "core/host/components/report_collector.hpp"
#include "core/tools/health/duties.hpp"

namespace plugbench::health {
namespace {

// Messages grow until one takes this long, so that a slow link is not waited for.
constexpr double long_message_seconds = 0.02;
constexpr int64_t least_values = int64_t{1} << 12;
constexpr int trials = 8;

class Team {
 public:
  explicit Team(const Assignment& assignment)
      : collective_(
            open_component(PB_KIND_COLLECTIVE, collective_name, assignment.collective_file)),
        table(collective_.table<PbCollectiveInterface>(PB_COLLECTIVE_ID)) {
    require_slots(collective_.name, {{"join", table.join},
                                     {"attach", table.attach},
                                     {"leave", table.leave},
                                     {"gather", table.gather},
                                     {"average", table.average},
                                     {"exchange", table.exchange}});
    send({.stage = "joining the others", .identity = own_identity()});
    call_as(collective_.name, table.join, &handle_, &members);
  }

  void call(auto slot, auto... arguments) const {
    call_as(collective_.name, slot, handle_, arguments...);
  }
  // Waits for all.
  [[nodiscard]] double largest(double own) const {
    std::vector<double> all(members.count);
    call(table.gather, &own, sizeof(own), all.data());
    return std::ranges::max(all);
  }
  void wait_for_all() const { static_cast<void>(largest(0)); }

 private:
  Component collective_;
  void* handle_ = nullptr;

 public:
  PbCollectiveInterface table;
  PbMembership members{};
};

float value_at(int32_t rank, int64_t index) {
  return pb::Random(0).uniform(index) + static_cast<float>(rank % 4);
}

// The best bytes a second, at the largest size. `time` must give all who take part the same time.
double best_rate(int64_t most_values, const std::function<double(int64_t values)>& time) {
  int64_t values = least_values;
  time(values);  // which connects
  while (values < most_values && std::min(time(values), time(values)) < long_message_seconds) {
    values *= 4;
  }
  double seconds = HUGE_VAL;
  for (int trial = 0; trial < trials; ++trial) {
    seconds = std::min(seconds, time(values));
  }
  return static_cast<double>(values) * sizeof(float) / seconds;
}

// With no GPU, in the host's memory. The first process sends the check.
void time_allreduce(const Team& team, const Device* gpu, Check check) {
  const int64_t most_values = int64_t{1} << (gpu != nullptr ? 26 : 22);
  const auto count = static_cast<double>(team.members.count);
  send({.stage = "checking all-reduce"});
  ReportCollector ignored;
  team.call(team.table.attach, gpu != nullptr ? gpu->context().device : PbDevice{PB_DEVICE_CPU, 0},
            ignored.sink());
  double mean_offset = 0;
  for (int32_t rank = 0; rank < team.members.count; ++rank) {
    mean_offset += (value_at(rank, 0) - value_at(0, 0)) / count;
  }
  bool is_wrong = false;
  const double rate = best_rate(most_values, [&](int64_t values) {
    const uint64_t bytes = values * sizeof(float);
    const Handle host = gpu != nullptr ? gpu->allocate(PB_MEMORY_PINNED, bytes)
                                       : Handle(std::make_shared<float[]>(values));
    const Handle memory = gpu != nullptr ? gpu->allocate(PB_MEMORY_DEVICE, bytes) : host;
    const std::span own(static_cast<float*>(host.get()), values);
    for (int64_t i = 0; i < values; ++i) {
      own[i] = value_at(team.members.rank, i);
    }
    if (gpu != nullptr) {
      gpu->call(gpu->queues().upload, PB_QUEUE_COMPUTE, memory.get(), host.get(), bytes);
      gpu->synchronize();
    }
    team.wait_for_all();
    const Stopwatch stopwatch;
    team.call(team.table.average, static_cast<float*>(memory.get()), values,
              gpu != nullptr ? gpu->context().stream : nullptr);
    if (gpu != nullptr) {
      gpu->synchronize();
    }
    const double seconds = team.largest(stopwatch.seconds());
    if (gpu != nullptr) {
      gpu->call(gpu->queues().download, host.get(), memory.get(), bytes);
    }
    for (int64_t i = 0; i < values; ++i) {
      is_wrong =
          is_wrong || !(std::abs(own[i] - value_at(0, i) - mean_offset) < 1e-6 * (count + 4));
    }
    send({});
    return seconds;
  });
  // As in nccl-tests, so that the figure is that of a link, whatever the number of processes.
  check.value = rate * 2 * (count - 1) / count;
  if (const double culprit = team.largest(is_wrong ? team.members.rank : -1); culprit >= 0) {
    check.verdict = Verdict::faulty;
    check.reason = std::format("process {} of {} got a wrong average", culprit, count);
  }
  if (team.members.rank == 0) {
    send({.checks = {check}});
  }
}

double time_link(const Team& team, int32_t partner) {
  constexpr int64_t most_values = int64_t{1} << 22;
  std::vector<float> own(most_values);
  std::vector<float> theirs(most_values);
  for (int64_t i = 0; i < most_values; ++i) {
    own[i] = value_at(0, i);
  }
  return best_rate(most_values, [&](int64_t values) {
    const auto swapped = [&](double mine) {
      double other = 0;
      team.call(team.table.exchange, partner, &mine, &other, sizeof(mine));
      return other;
    };
    swapped(0);
    const Stopwatch stopwatch;
    team.call(team.table.exchange, partner, own.data(), theirs.data(), values * sizeof(float));
    const double seconds = stopwatch.seconds();
    return std::max(seconds, swapped(seconds));
  });
}

}  // namespace

std::vector<std::vector<int32_t>> rounds_of_pairs(int32_t nodes) {
  const auto span = static_cast<int32_t>(std::bit_ceil(static_cast<uint32_t>(nodes)));
  std::vector<int32_t> masks;
  for (int32_t bit = 1; bit < span; bit *= 2) {
    masks.push_back(bit);
  }
  if (span > 2) {
    masks.push_back(span - 1);
  }
  std::vector<std::vector<int32_t>> rounds;
  for (const int32_t mask : masks) {
    std::vector<int32_t>& partners = rounds.emplace_back();
    for (int32_t node = 0; node < nodes; ++node) {
      partners.push_back((node ^ mask) < nodes ? node ^ mask : -1);
    }
  }
  return rounds;
}

void check_allreduce(const Assignment& assignment) {
  std::optional<Component> backend;
  if (!assignment.devices.empty()) {
    backend = open_component(PB_KIND_BACKEND, assignment.backend, assignment.backend_file);
  }
  const Team team(assignment);
  std::optional<Device> gpu;
  if (backend) {
    gpu.emplace(backend->name, backend->table<PbBackendInterface>(PB_BACKEND_ID),
                assignment.devices.at(team.members.rank), 1);
    require_slots(backend->name, {{"download", gpu->queues().download}});
  }
  try {
    time_allreduce(
        team, gpu ? &*gpu : nullptr,
        {.name = "allreduce",
         .variant = std::format("among {} {}", team.members.count, gpu ? "GPUs" : "processes"),
         .device = whole_node,
         .unit = "bytes/s"});
  } catch (const pb::Error& error) {
    if (error.status() != PB_UNSUPPORTED) {
      throw;
    }
    send({.checks = {{.name = "allreduce",
                      .device = whole_node,
                      .verdict = Verdict::inconclusive,
                      .reason = error.what()}}});
  }
  team.call(team.table.leave);
}

void check_links(const Assignment& assignment) {
  // Those that wait their turn would otherwise spin on the processors of those that are timed.
  constexpr std::chrono::milliseconds turn{700};
  const Team team(assignment);
  const int32_t rank = team.members.rank;
  send({.stage = "checking links"});
  for (int64_t round = 0;
       const std::vector<int32_t>& partners : rounds_of_pairs(team.members.count)) {
    const int32_t partner = partners[rank];
    Link link{std::to_string(rank), std::to_string(partner), round++};
    for (int32_t first = 0; first < (assignment.takes_turns ? team.members.count : 1); ++first) {
      if (assignment.takes_turns && partners[first] < first) {
        continue;
      }
      team.wait_for_all();
      if (partner < 0 || (assignment.takes_turns && std::min(rank, partner) != first)) {
        std::this_thread::sleep_for(assignment.takes_turns ? turn : turn.zero());
      } else if (rank > partner) {
        time_link(team, partner);
      } else {
        send({.links = {link}});
        link.bytes_per_second = time_link(team, partner);
        send({.links = {link}});
      }
    }
  }
  time_allreduce(team, nullptr,
                 {.name = "allreduce",
                  .variant = std::format("among {} nodes", team.members.count),
                  .device = network,
                  .unit = "bytes/s"});
  team.call(team.table.leave);
}

}  // namespace plugbench::health
