#include <memory>
#include <plugbench/error.hpp>
#include <plugbench/plugin.hpp>

#include "plugins/collectives/mpi/launcher.hpp"
#include "plugins/collectives/mpi/team.hpp"

namespace mpi {
namespace {

Team& of(void* team) {
  return *static_cast<Team*>(team);
}

PbStatus give_launcher(int32_t count, const char* host_file, void* words,
                       void (*add_word)(void*, const char*), const PbError* error) {
  return pb::guard(error, [&] {
    for (const std::string& word : launcher(count, host_file)) {
      add_word(words, word.c_str());
    }
  });
}

PbStatus join(void** team, PbMembership* membership, const PbError* error) {
  return pb::guard(error, [&] {
    *team = new Team();
    *membership = of(*team).membership();
  });
}

PbStatus attach(void* team, PbDevice device, const PbReport* report, const PbError* error) {
  return pb::guard(error, [&] { of(team).attach(device, pb::Report(report)); });
}

PbStatus leave(void* team, const PbError* error) {
  return pb::guard(error, [&] { std::unique_ptr<Team>(&of(team))->leave(); });
}

PbStatus gather(void* team, const void* own, uint64_t bytes, void* all, const PbError* error) {
  return pb::guard(error, [&] { of(team).gather(own, bytes, all); });
}

PbStatus broadcast(void* team, void* data, uint64_t bytes, const PbError* error) {
  return pb::guard(error, [&] { of(team).broadcast(data, bytes); });
}

PbStatus average(void* team, float* values, int64_t count, void* stream, const PbError* error) {
  return pb::guard(error, [&] { of(team).average(values, count, stream); });
}

PbStatus exchange(void* team, int32_t peer, const void* own, void* theirs, uint64_t bytes,
                  const PbError* error) {
  return pb::guard(error, [&] { of(team).exchange(peer, own, theirs, bytes); });
}

constexpr PbCollectiveInterface table{sizeof(table), give_launcher, join,    attach,  leave,
                                      gather,        broadcast,     average, exchange};

}  // namespace
}  // namespace mpi

PB_PLUGIN("mpi", "1.0",
          pb::Component(PB_KIND_COLLECTIVE, "mpi", "replicas over Open MPI, and NCCL between GPUs")
              .offers({PB_COLLECTIVE_ID, &mpi::table}))
