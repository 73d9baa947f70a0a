// Where nodes can be asked for by name, each has a launcher of its own, so that one which is dead
// or hangs takes no other with it. Any other launcher starts them all each time, and those whose
// turn it is not end at once.
#include "core/tools/health/fleet.hpp"

#include <algorithm>
#include <format>
#include <list>
#include <utility>

#include "core/base/system/files/io.hpp"
#include "core/base/system/process/environment.hpp"
#include "core/base/text/refusal.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"

namespace plugbench::health {
namespace {

namespace fs = std::filesystem;
using Indices = std::vector<size_t>;

// Each is a process of mpirun or srun on this machine.
constexpr size_t most_launchers = 256;

struct Member {
  std::string name;
  std::optional<Identity> identity;
  std::optional<Node> node;
  std::vector<Check> checks;
  std::string failure;
};

class FleetRun {
 public:
  FleetRun(const Request& request, const RunContext& context, const fs::path& folder,
           const std::function<void(const std::string&)>& on_tick, Findings& findings)
      : request_(request),
        context_(context),
        scratch_(folder),
        on_tick_(on_tick),
        findings_(findings) {}

  void run() {
    name_members();
    identify();
    // Containers on one machine would disturb each other, so they take turns.
    std::map<std::string, size_t> sharing;
    std::vector<Indices> turns;
    for (const size_t index : live()) {
      const size_t turn = sharing[members_[index].identity.value_or(Identity{}).kernel]++;
      turns.resize(std::max(turns.size(), turn + 1));
      turns[turn].push_back(index);
    }
    for (size_t turn = 0; turn < turns.size(); ++turn) {
      visit(turns[turn], Duty::node,
            "checking " + counted(std::ssize(turns[turn]), "node") +
                (turns.size() > 1 ? std::format(", turn {} of {}", turn + 1, turns.size()) : ""));
    }
    check_links(turns.size() > 1);
    for (Member& member : members_) {
      Node node = member.node.value_or(Node{.host = member.identity.value_or(Identity{}).host});
      node.name = member.name;
      findings_.nodes.push_back(std::move(node));
      if (!member.failure.empty()) {
        member.checks.push_back({.name = "reachable",
                                 .device = whole_node,
                                 .verdict = Verdict::faulty,
                                 .reason = "its launcher " + member.failure});
      }
      for (Check& check : member.checks) {
        check.node = member.name;
        findings_.checks.push_back(std::move(check));
      }
    }
  }

 private:
  [[nodiscard]] Indices live() const {
    Indices indices;
    for (size_t index = 0; index < members_.size(); ++index) {
      if (members_[index].failure.empty()) {
        indices.push_back(index);
      }
    }
    return indices;
  }

  fs::path next_file() { return scratch_.path() / std::to_string(files_++); }

  void name_members() {
    std::vector<std::string> names;
    const std::string allocation = variable("SLURM_JOB_NODELIST");
    if (launching_.host_file) {
      if (collective_ == nullptr) {
        throw Refusal(
            "--hostfile needs the plugin for MPI, which is not installed; use --launcher");
      }
      names = launching_.host_names;
    } else if (fs::path(launching_.command.front()).filename() == "srun" && !allocation.empty()) {
      const fs::path scontrol = fs::path(launching_.command.front()).replace_filename("scontrol");
      const std::vector<std::string> words =
          command_for({.command = {scontrol, "show", "hostnames", allocation}});
      const Captured listed = run_and_capture(Launch{words[0], {words.begin() + 1, words.end()}},
                                              context_.signals, request_.timeout_seconds);
      if (!listed.exit || !listed.exit->clean()) {
        throw Refusal("scontrol cannot list the nodes of this allocation" +
                      output_tail(listed.output));
      }
      names = split(listed.output, "\n");
    }
    by_name_ = !names.empty();
    for (const std::string& name : names) {
      members_.push_back({name});
    }
  }

  // The launcher that starts one process on each of these members.
  Assignment launch_on(const Indices& indices, Assignment duty) {
    std::vector<std::string> names;
    for (const size_t index : indices) {
      names.push_back(members_[index].name);
      if (!by_name_) {
        duty.ranks.push_back(static_cast<int32_t>(index));
      }
    }
    duty.request = request_;
    Assignment launch{.command = launching_.command,
                      .processes = static_cast<int32_t>(names.size())};
    const std::string count = std::to_string(names.size());
    if (launching_.host_file) {
      launch.collective_file = collective_->file;
      launch.host_file = next_file();
      replace_file(*launch.host_file, joined(names, "\n") + "\n", Durability::process_crash);
    } else if (by_name_) {
      launch.command.insert(launch.command.end(),
                            {"-N", count, "-n", count, "--ntasks-per-node=1", "--cpu-bind=none",
                             "--nodelist=" + joined(names, ",")});
    } else if (const std::string nodes = variable("SLURM_JOB_NUM_NODES"); !nodes.empty()) {
      launch.command.insert(launch.command.end(), {"-n", nodes});
    }
    std::ranges::move(command_for(duty), std::back_inserter(launch.command));
    return launch;
  }

  // Until each has ended, or `has_answered`.
  void wait_for(std::list<Messenger>& launchers, const std::string& stage,
                const std::function<bool(const Messenger&)>& has_answered = {}) {
    const auto is_at_work = [&](Messenger& launcher) {
      if (!launcher.poll(request_.timeout_seconds) && has_answered && has_answered(launcher)) {
        launcher.stop();
      }
      return !launcher.poll(request_.timeout_seconds);
    };
    while (std::ranges::count_if(launchers, is_at_work) > 0) {
      on_tick_(stage);
      context_.signals.wait(0.25);
    }
  }

  static void take_answer(Member& member, const Messenger& launcher, int32_t rank) {
    for (const Message& message : launcher.messages) {
      if (message.rank == rank) {
        member.identity = message.identity ? message.identity : member.identity;
        member.node = message.node ? message.node : member.node;
        std::ranges::copy(message.checks, std::back_inserter(member.checks));
      }
    }
    if (!launcher.has_finished(rank)) {
      member.failure = launcher.failure();
    }
  }

  void visit(const Indices& indices, Duty duty, const std::string& stage) {
    std::list<Messenger> launchers;
    if (!by_name_) {
      launchers.emplace_back(launch_on(indices, {.duty = duty}), next_file());
      // The process of a node that hangs never ends.
      wait_for(launchers, stage, [&](const Messenger& launcher) {
        return live().size() < members_.size() &&
               std::ranges::all_of(
                   indices,
                   [&](size_t index) {
                     return launcher.has_finished(static_cast<int32_t>(index));
                   });
      });
      for (const size_t index : indices) {
        take_answer(members_[index], launchers.front(), static_cast<int32_t>(index));
      }
      return;
    }
    for (size_t first = 0; first < indices.size(); first += most_launchers) {
      const auto batch =
          std::span(indices).subspan(first, std::min(most_launchers, indices.size() - first));
      for (const size_t index : batch) {
        launchers.emplace_back(launch_on({index}, {.duty = duty}), next_file());
      }
      wait_for(launchers, stage);
      for (const size_t index : batch) {
        take_answer(members_[index], launchers.front(), 0);
        launchers.pop_front();
      }
    }
  }

  void identify() {
    const std::string stage = "reaching the nodes";
    if (by_name_) {
      visit(live(), Duty::identify, stage);
      return;
    }
    constexpr int32_t most_nodes = 65536;
    std::list<Messenger> launchers;
    const Messenger& launcher =
        launchers.emplace_back(launch_on({}, {.duty = Duty::identify}), next_file());
    wait_for(launchers, stage);
    int32_t count = 0;
    for (const Message& message : launcher.messages) {
      count = std::max({count, message.rank + 1, message.identity.value_or(Identity{}).processes});
    }
    if (count == 0 || count > most_nodes) {
      throw Refusal("--launcher reached no node: it " + launcher.failure());
    }
    members_.resize(count);
    std::map<std::string, int32_t> uses;
    for (int32_t rank = 0; rank < count; ++rank) {
      take_answer(members_[rank], launcher, rank);
      ++uses[members_[rank].identity.value_or(Identity{}).host];
    }
    for (int32_t rank = 0; rank < count; ++rank) {
      const std::string host = members_[rank].identity.value_or(Identity{}).host;
      members_[rank].name = host.empty()     ? std::format("rank {}", rank)
                            : uses[host] > 1 ? std::format("{} (rank {})", host, rank)
                                             : host;
    }
  }

  // A launcher need not number the nodes in the order in which they were named.
  [[nodiscard]] std::map<std::string, size_t> members_by_rank(const Messenger& launcher,
                                                              Indices unclaimed) const {
    std::map<std::string, size_t> found;
    for (const Message& message : launcher.messages) {
      const auto member = std::ranges::find_if(unclaimed, [&](size_t index) {
        return by_name_ ? members_[index].identity == message.identity
                        : std::cmp_equal(index, message.rank);
      });
      if (message.identity && member != unclaimed.end()) {
        found[std::to_string(message.rank)] = *member;
        unclaimed.erase(member);
      }
    }
    return found;
  }

  void check_links(bool takes_turns) {
    const Indices indices = live();
    Check failed{.name = "link", .device = network, .verdict = Verdict::inconclusive};
    if (indices.size() < 2) {
      return;
    }
    if (collective_ == nullptr || (!by_name_ && indices.size() < members_.size())) {
      failed.reason = collective_ == nullptr
                          ? "there is no plugin for MPI"
                          : "this launcher cannot leave out the nodes that failed";
      findings_.checks.push_back(failed);
      return;
    }
    std::list<Messenger> launchers;
    const Messenger& launcher =
        launchers.emplace_back(launch_on(indices, {.duty = Duty::links,
                                                   .collective_file = collective_->file,
                                                   .takes_turns = takes_turns}),
                               next_file());
    wait_for(launchers, "checking the links");
    const std::map<std::string, size_t> members = members_by_rank(launcher, indices);
    const auto name_of_rank = [&](const std::string& rank) {
      return members.contains(rank) ? members_[members.at(rank)].name : "rank " + rank;
    };
    // A link is announced before it is timed.
    std::map<std::pair<int64_t, std::string>, Link> latest;
    for (const Message& message : launcher.messages) {
      std::ranges::copy(message.checks, std::back_inserter(findings_.checks));
      for (const Link& link : message.links) {
        latest[{link.round, link.from}] = {name_of_rank(link.from), name_of_rank(link.to),
                                           link.round, link.bytes_per_second};
      }
    }
    for (const auto& entry : latest) {
      findings_.links.push_back(entry.second);
    }
    if (!launcher.has_finished()) {
      failed.reason = "the launcher of all the nodes together " + launcher.failure();
      findings_.checks.push_back(failed);
    }
  }

  const Request& request_;
  const RunContext& context_;
  const Launching& launching_ = context_.launching;
  const ComponentInfo* collective_ = context_.registry.find(PB_KIND_COLLECTIVE, collective_name);
  ScratchFolder scratch_;
  const std::function<void(const std::string&)>& on_tick_;
  Findings& findings_;
  std::vector<Member> members_;
  bool by_name_ = false;
  int64_t files_ = 0;
};

}  // namespace

void check_fleet(const Request& request, const RunContext& context, const fs::path& folder,
                 const std::function<void(const std::string&)>& on_tick, Findings& findings) {
  FleetRun(request, context, folder, on_tick, findings).run();
}

}  // namespace plugbench::health
