// This worker's place among the replicas of its case. All of them must make the same calls in the
// same order. A worker that runs alone is a team of one, for which every call returns at once.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "core/worker/components.hpp"
#include "core/worker/heartbeat.hpp"

namespace plugbench {

class Team {
 public:
  // Tells the supervisor that this replica is not the one that hangs.
  class Wait {
   public:
    explicit Wait(const Team& team) : team_(team) { team.heartbeat_.set_waiting(team.size() > 1); }
    Wait(const Wait&) = delete;
    Wait& operator=(const Wait&) = delete;
    ~Wait() { team_.heartbeat_.set_waiting(false); }

   private:
    const Team& team_;
  };

  // Joins the others, if the collective is loaded.
  Team(const Component& collective, const Job& job, Heartbeat& heartbeat);

  [[nodiscard]] int32_t rank() const { return membership_.rank; }
  [[nodiscard]] int32_t size() const { return membership_.count; }
  [[nodiscard]] int32_t local_rank() const { return membership_.local_rank; }
  [[nodiscard]] int32_t local_count() const { return membership_.local_count; }
  [[nodiscard]] const Properties& libraries() const { return libraries_; }

  // Each replica's value, by rank.
  template <class T>
  std::vector<T> gather(const T& own) {
    static_assert(std::is_trivially_copyable_v<T>);
    std::vector<T> all(static_cast<size_t>(size()), own);
    gather_bytes(&own, sizeof(T), all.data());
    return all;
  }
  // The first replica's value. Like all here, it waits for every replica.
  double agreed(double own) { return size() == 1 ? own : gather(own).front(); }
  bool agreed(bool own) { return agreed(own ? 1.0 : 0.0) != 0; }
  double mean(double own);
  void meet() { agreed(true); }
  // The time spent in the calls above since it was last taken.
  double take_meeting_seconds() { return std::exchange(meeting_seconds_, 0); }
  void broadcast(std::span<float> values);

  // As the collective's slots. Another thread may call `average`, while this one calls nothing.
  void attach(PbDevice device);
  void average(float* values, int64_t count, void* stream) const;
  void leave();

 private:
  void gather_bytes(const void* own, size_t bytes, void* all);

  const std::string& name_;
  Heartbeat& heartbeat_;
  PbCollectiveInterface table_{};
  void* handle_ = nullptr;
  PbMembership membership_{0, 1, 0, 1};
  Properties libraries_;
  double meeting_seconds_ = 0;
};

}  // namespace plugbench
