#include "tests/gpu/emulator/streams.hpp"

#include <bit>
#include <queue>

namespace emulator {
namespace {

bool can_run(const Stream& stream) {
  return !stream.items.empty() && stream.items.front().after.reached();
}

void run_first(Stream& stream) {
  const Work work = std::move(stream.items.front().work);
  stream.items.pop_front();
  ++stream.finished;
  if (work) {
    work();
  }
}

}  // namespace

bool Mark::reached() const {
  return stream == nullptr || stream->finished >= position;
}

void Stream::add(Work work) {
  if (capture) {
    Node& node = capture->graph.emplace_back(std::move(work));
    for (cudaGraphNode_t last : capture->last_nodes) {
      node.after.push_back(std::bit_cast<uintptr_t>(last) - 1);
    }
    capture->last_nodes = {std::bit_cast<cudaGraphNode_t>(capture->graph.size())};
  } else {
    items.push_back({std::move(work)});
  }
}

std::vector<size_t> reckless_order(const Graph& graph) {
  std::vector<std::vector<size_t>> followers(graph.size());
  std::vector<size_t> awaited;
  std::priority_queue<size_t> ready;
  for (size_t node = 0; node < graph.size(); ++node) {
    for (const size_t earlier : graph[node].after) {
      followers.at(earlier).push_back(node);
    }
    if (awaited.emplace_back(graph[node].after.size()) == 0) {
      ready.push(node);
    }
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const size_t follower : followers[order.back()]) {
      if (--awaited[follower] == 0) {
        ready.push(follower);
      }
    }
  }
  return order;
}

void run_until(const Mark& mark, Schedule schedule, const std::vector<Stream*>& streams) {
  while (!mark.reached()) {
    for (Stream* rival : streams) {
      while (schedule == Schedule::rivals_first && rival != mark.stream.get() && can_run(*rival)) {
        run_first(*rival);
      }
    }
    if (can_run(*mark.stream)) {
      run_first(*mark.stream);
    } else {
      run_until(Mark(mark.stream->items.front().after), schedule, streams);
    }
  }
}

}  // namespace emulator
