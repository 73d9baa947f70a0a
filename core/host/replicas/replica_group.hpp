// This worker's place among the replicas of its case. All of them must make the same calls in the
// same order. A worker that has joined no others is a group of one, whose calls return at once.
#pragma once

#include "core/base/system/threads/heartbeat.hpp"
#include "core/host/components/model.hpp"

namespace plugbench {

class ReplicaGroup {
 public:
  // While it exists, the supervisor is told that this replica is not the one that hangs.
  struct Wait {
    explicit Wait(const ReplicaGroup& group) : heartbeat(group.heartbeat_) {
      heartbeat.set_waiting(group.size() > 1);
    }
    ~Wait() { heartbeat.set_waiting(false); }

    Heartbeat& heartbeat;
  };

  ReplicaGroup(const Component& collective, Heartbeat& heartbeat)
      : collective_(collective), heartbeat_(heartbeat) {}

  // Does nothing unless the collective is loaded.
  void join(const Job& job);
  void attach(PbDevice device);
  void leave();

  [[nodiscard]] int32_t rank() const { return membership_.rank; }
  [[nodiscard]] int32_t size() const { return membership_.count; }
  [[nodiscard]] int32_t local_rank() const { return membership_.local_rank; }
  [[nodiscard]] int32_t local_count() const { return membership_.local_count; }
  // Whether a call of the collective has failed. Its error may have come back through a model.
  [[nodiscard]] bool failed() const { return failed_; }

  // Each replica's value, by rank.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  std::vector<T> gather(const T& own) {
    std::vector<T> all(static_cast<size_t>(size()), own);
    gather_bytes(&own, sizeof(T), all.data());
    return all;
  }
  // The first replica's value. Like all here, it waits for every replica.
  double agreed(double own) { return size() == 1 ? own : gather(own).front(); }
  bool agreed(bool own) { return agreed(own ? 1.0 : 0.0) != 0; }
  void barrier() { agreed(true); }
  double mean(double own);
  double largest(double own) { return size() == 1 ? own : std::ranges::max(gather(own)); }
  // Another thread may call this, while the main one calls nothing.
  void average(float* values, int64_t count, void* stream);

  // Gives every replica the first one's weights.
  void share_weights(const Model& model);
  // Fails as PB_WRONG, on a replica whose trained weights are not the first one's, bit for bit.
  void check_same_weights(const Model& model, Repeat& repeat);

  Properties libraries;       // as the collective names them
  double gather_seconds = 0;  // in `gather` and the calls that use it

 private:
  void call(auto slot, auto... arguments);
  void gather_bytes(const void* own, size_t bytes, void* all);
  std::vector<size_t> gather_hashes(const std::vector<float>& values);

  const Component& collective_;
  Heartbeat& heartbeat_;
  PbCollectiveInterface table_{};
  void* handle_ = nullptr;
  PbMembership membership_{0, 1, 0, 1};
  std::atomic<bool> failed_ = false;
};

}  // namespace plugbench
