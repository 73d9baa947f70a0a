// Queues of work, which run only when the host waits, and in the order of a Schedule.
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "tests/gpu/emulator/control.hpp"

namespace emulator {

using Work = std::function<void()>;
struct Node {
  Work work;
  std::vector<size_t> after;  // earlier nodes
};
using Graph = std::vector<Node>;
struct Stream;

// The point at which a stream has finished so many items.
struct Mark {
  std::shared_ptr<Stream> stream;
  uint64_t position = 0;

  [[nodiscard]] bool reached() const;
};

struct Stream : std::enable_shared_from_this<Stream> {
  struct Item {
    Work work;
    Mark after;
  };
  struct Capture {
    Graph graph;
    cudaStreamCaptureMode mode;
    std::thread::id thread;
    // Those that the next node will wait for. A handle is one more than its node's index.
    std::vector<cudaGraphNode_t> last_nodes;
  };

  // Into the graph, during a capture.
  void add(Work work);
  [[nodiscard]] Mark end() { return {shared_from_this(), finished + items.size()}; }

  std::deque<Item> items;
  uint64_t finished = 0;
  std::optional<Capture> capture;
};

struct Event {
  using Time = std::chrono::steady_clock::time_point;

  bool timed = true;
  // Of the latest recording.
  Mark mark;
  std::shared_ptr<Time> time;
};

// Of the nodes that are ready, the last comes first, so that a missing dependency shows.
std::vector<size_t> reckless_order(const Graph& graph);

void run_until(const Mark& mark, Schedule schedule, const std::vector<Stream*>& streams);

}  // namespace emulator
