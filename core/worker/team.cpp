#include "core/worker/team.hpp"

#include <format>
#include <numeric>

#include "core/worker/findings.hpp"
#include "core/worker/stopwatch.hpp"

namespace plugbench {

Team::Team(const Component& collective, const Job& job, Heartbeat& heartbeat)
    : name_(collective.name), heartbeat_(heartbeat) {
  if (collective.raw == nullptr) {
    return;
  }
  table_ = collective.table<PbCollectiveInterface>(PB_COLLECTIVE_ID);
  require_slots(name_, {{"join", table_.join},
                        {"attach", table_.attach},
                        {"leave", table_.leave},
                        {"gather", table_.gather},
                        {"broadcast", table_.broadcast},
                        {"average", table_.average}});
  heartbeat.enter("joining the other replicas", name_);
  membership_.count = job.config.replicas;
  const Wait wait(*this);
  call_as(name_, table_.join, &handle_, &membership_);
  if (size() != job.config.replicas || rank() != job.rank) {
    throw pb::Error(std::format(
        "{}: the launcher's process {} of {} is rank {} of {} to MPI; the launcher must be one "
        "that this MPI knows, such as `srun --mpi=pmix`",
        name_, job.rank, job.config.replicas, rank(), size()));
  }
}

void Team::gather_bytes(const void* own, size_t bytes, void* all) {
  if (size() > 1) {
    const Wait wait(*this);
    const Stopwatch stopwatch;
    call_as(name_, table_.gather, handle_, own, bytes, all);
    meeting_seconds_ += stopwatch.seconds();
  }
}

double Team::mean(double own) {
  if (size() == 1) {
    return own;
  }
  const std::vector<double> all = gather(own);
  return std::accumulate(all.begin(), all.end(), 0.0) / size();
}

void Team::broadcast(std::span<float> values) {
  if (size() > 1) {
    const Wait wait(*this);
    call_as(name_, table_.broadcast, handle_, values.data(), values.size_bytes());
  }
}

void Team::attach(PbDevice device) {
  heartbeat_.enter("connecting the devices", name_);
  const Wait wait(*this);
  Findings findings;
  call_as(name_, table_.attach, handle_, device, findings.sink());
  libraries_ = findings.properties();
}

void Team::average(float* values, int64_t count, void* stream) const {
  call_as(name_, table_.average, handle_, values, count, stream);
}

void Team::leave() {
  if (size() > 1) {
    const Wait wait(*this);
    call_as(name_, table_.leave, std::exchange(handle_, nullptr));
  }
}

}  // namespace plugbench
