// The replicas of one case, as MPI's world. The members are the collective interface's slots.
#pragma once

#include <plugbench/draft/collective.h>

#include <optional>
#include <plugbench/report.hpp>

#include "plugins/collectives/mpi/nccl.hpp"

namespace mpi {

class Team {
 public:
  Team();

  [[nodiscard]] const PbMembership& membership() const { return membership_; }
  void attach(PbDevice device, const pb::Report& report);
  void leave();

  void gather(const void* own, uint64_t bytes, void* all) const;
  void broadcast(void* data, uint64_t bytes) const;
  void exchange(int32_t peer, const void* own, void* theirs, uint64_t bytes) const;
  void average(float* values, int64_t count, void* stream) const;

 private:
  // Before any wait for the others, which would never end if NCCL has lost one of them.
  void require_sound() const;

  PbMembership membership_{};
  std::optional<Nccl> nccl_;
};

}  // namespace mpi
