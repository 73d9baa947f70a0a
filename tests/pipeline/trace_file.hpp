// Reads a case's Chrome trace, and checks what a viewer needs of it.
#pragma once

#include <doctest/doctest.h>

#include <fstream>

#include "tests/support/program.hpp"

namespace testing {

class TraceFile {
 public:
  TraceFile(const Finished& run, size_t index) {
    const std::string file = run.at(index).at("artifacts").at("trace");
    const Json json = Json::parse(std::ifstream(run.folder / file));
    std::map<int, std::string> tracks;
    std::map<int, std::vector<double>> open_ends;
    for (const Json& event : json.at("traceEvents")) {
      const int track = event.at("tid");
      if (event.at("name") == "thread_name") {
        tracks[track] = event.at("args").at("name");
        track_names.push_back(tracks[track]);
      } else if (event.at("ph") == "C") {
        queue.push_back(event.at("args").at("batches"));
      } else if (event.at("ph") == "X") {
        // A viewer drops a span that begins within another and ends after it.
        std::vector<double>& ends = open_ends[track];
        const double begin = event.at("ts");
        std::erase_if(ends, [begin](double end) { return end <= begin; });
        CHECK((begin >= 0 && end_of(event) >= begin));
        CHECK((ends.empty() || end_of(event) <= ends.back()));
        ends.push_back(end_of(event));
        spans_.emplace_back(tracks.at(track), event);
      }
    }
  }

  static double end_of(const Json& span) {
    return span.at("ts").get<double>() + span.at("dur").get<double>();
  }

  // On the tracks whose names start so.
  [[nodiscard]] std::vector<Json> spans(const std::string& track, const std::string& name) const {
    std::vector<Json> found;
    for (const auto& [on, span] : spans_) {
      if (on.starts_with(track) && span.at("name") == name) {
        found.push_back(span);
      }
    }
    return found;
  }

  Words track_names;
  std::vector<int64_t> queue;

 private:
  std::vector<std::pair<std::string, Json>> spans_;
};

}  // namespace testing
