// Writes Progress records from a thread of its own, so that a step pays for a few stores and no
// system call. It writes only when something has changed: a worker that hangs falls silent, and its
// last record names the component that it hangs in.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "core/worker/record_file.hpp"

namespace plugbench {

// One thread calls it. Stages are literals, and culprits outlive it.
class Heartbeat {
 public:
  explicit Heartbeat(RecordFile& records);
  ~Heartbeat();

  // Writes a record at once.
  void enter(const char* stage, const std::string& culprit);
  // These show in the next record.
  void set_stage(const char* stage) { stage_.store(stage, std::memory_order_release); }
  void blame(const std::string& culprit) {
    culprit_.store(culprit.c_str(), std::memory_order_release);
  }
  void set_fraction(double fraction) { fraction_.store(fraction, std::memory_order_relaxed); }
  // While it is set, and nothing advances, Waiting records are written.
  void set_waiting(bool waiting) { waiting_.store(waiting, std::memory_order_relaxed); }
  void advance() { advances_.fetch_add(1, std::memory_order_relaxed); }

  // Ends the process if this object still exists after so long.
  void exit_after(std::chrono::milliseconds patience);

 private:
  struct State {
    const char* stage = "";
    const char* culprit = "";
    uint64_t advances = 0;

    bool operator==(const State&) const = default;
  };

  void beat();
  bool write_if_changed();

  RecordFile& records_;
  std::atomic<const char*> stage_;
  std::atomic<const char*> culprit_;
  std::atomic<double> fraction_ = 0;
  std::atomic<uint64_t> advances_ = 0;
  std::atomic<bool> waiting_ = false;

  std::mutex mutex_;
  std::condition_variable stop_;
  State written_;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace plugbench
