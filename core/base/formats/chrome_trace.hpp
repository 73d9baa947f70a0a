// A timeline, and its file in Chrome's trace event format, which Perfetto opens.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace plugbench {

struct TraceTimeline {
  using Time = std::chrono::steady_clock::time_point;

  // Two spans of one track either lie apart, or the one that is listed first holds the other.
  struct Span {
    size_t track;
    std::string name;
    std::string category;
    Time begin;
    Time end;
    std::map<std::string, std::variant<int64_t, std::string>> details;
  };
  struct QueueDepth {
    Time time;
    int64_t batches;
  };

  std::string title;
  std::vector<std::string> tracks;  // from top to bottom
  std::vector<Span> spans;
  std::vector<QueueDepth> queue;
};

// Times count from the earliest. Throws std::system_error.
void write_chrome_trace(TraceTimeline timeline, const std::filesystem::path& file);

}  // namespace plugbench
