// The host's side of PbReplicas. Averages run beside the model's work, on a thread for the CPU and
// on a queue of their own for a GPU, and are timed.
#pragma once

#include <memory>

#include "core/loader/device.hpp"
#include "core/worker/team.hpp"

namespace plugbench {

struct Traffic {
  double bytes = 0;
  double seconds = 0;          // in which an average was under way, or waiting for another replica
  double exposed_seconds = 0;  // in which the model waited for one

  Traffic& operator+=(const Traffic& more) {
    bytes += more.bytes;
    seconds += more.seconds;
    exposed_seconds += more.exposed_seconds;
    return *this;
  }
};

class Averages {
 public:
  Averages();
  Averages(const Averages&) = delete;
  Averages& operator=(const Averages&) = delete;
  virtual ~Averages() = default;

  [[nodiscard]] const PbReplicas* table() const { return &table_; }
  [[nodiscard]] bool used() const { return used_; }
  [[nodiscard]] bool used_through_table() const { return used_through_table_; }
  [[nodiscard]] bool all_ended() const { return open_ == 0; }
  // Begins an average and ends it.
  void run(float* values, int64_t count);
  // All since it was last taken. Call it between steps.
  virtual Traffic take_traffic() = 0;

 private:
  virtual void begin(float* values, int64_t count) = 0;
  virtual void end() = 0;

  PbReplicas table_;
  int64_t open_ = 0;
  bool used_ = false;
  bool used_through_table_ = false;
};

std::unique_ptr<Averages> make_averages(const Device& device, const Team& team);

}  // namespace plugbench
