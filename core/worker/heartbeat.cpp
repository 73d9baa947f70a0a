#include "core/worker/heartbeat.hpp"

#include <cstdio>
#include <cstdlib>

namespace plugbench {

Heartbeat::Heartbeat(RecordFile& records) : records_(records) {
  stage_ = written_.stage;
  culprit_ = written_.culprit;
  thread_ = std::thread([this] { beat(); });
}

Heartbeat::~Heartbeat() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stop_.notify_one();
  thread_.join();
}

void Heartbeat::enter(const char* stage, const std::string& culprit) {
  const std::lock_guard lock(mutex_);
  set_stage(stage);
  blame(culprit);
  advance();
  write_if_changed();
}

void Heartbeat::exit_after(std::chrono::milliseconds patience) {
  const std::lock_guard lock(mutex_);
  deadline_ = std::chrono::steady_clock::now() + patience;
}

bool Heartbeat::write_if_changed() {
  const State now{stage_, culprit_, advances_};
  if (now == written_) {
    return false;
  }
  written_ = now;
  records_.write(Progress{now.stage, now.culprit, fraction_});
  return true;
}

void Heartbeat::beat() {
  constexpr std::chrono::milliseconds interval(200);
  std::unique_lock lock(mutex_);
  while (!stop_.wait_for(lock, interval, [this] { return stopping_; })) {
    if (deadline_ && std::chrono::steady_clock::now() > *deadline_) {
      std::_Exit(EXIT_SUCCESS);
    }
    try {
      if (!write_if_changed() && waiting_) {
        records_.write(Waiting{});
      }
    } catch (const std::exception& error) {
      // No result could be delivered either, and the supervisor would take silence for a hang.
      std::fprintf(stderr, "%s\n", error.what());
      std::_Exit(EXIT_FAILURE);
    }
  }
}

}  // namespace plugbench
