#include "tests/gpu/emulator/streams.hpp"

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
    capture->graph.push_back(std::move(work));
  } else {
    items.push_back({std::move(work)});
  }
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
