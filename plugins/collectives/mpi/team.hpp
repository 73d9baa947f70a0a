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

  static void gather(const void* own, uint64_t bytes, void* all);
  static void broadcast(void* data, uint64_t bytes);
  void average(float* values, int64_t count, void* stream) const;

 private:
  PbMembership membership_{};
  std::optional<Nccl> nccl_;
};

}  // namespace mpi
