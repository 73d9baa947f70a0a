#include "core/base/formats/chrome_trace.hpp"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "core/base/formats/json.hpp"

namespace plugbench {
namespace {

// Eighths of a microsecond are exact in binary and whole in nanoseconds, so no reader's rounding
// can push a span's end past that of the span around it.
double microseconds(TraceTimeline::Time time, TraceTimeline::Time origin) {
  using Eighths = std::chrono::duration<int64_t, std::ratio<1, 8'000'000>>;
  return static_cast<double>(std::chrono::floor<Eighths>(time - origin).count()) / 8;
}

Json event_of(const char* phase, const std::string& name, size_t track) {
  Json event;
  event["ph"] = phase;
  event["name"] = name;
  event["pid"] = 1;
  // Viewers sort tracks by this number, and take 0 for the idle task.
  event["tid"] = track + 1;
  return event;
}

Json naming(const char* what, size_t track, const std::string& name) {
  Json event = event_of("M", what, track);
  event["args"]["name"] = name;
  return event;
}

Json span_event(const TraceTimeline::Span& span, TraceTimeline::Time origin) {
  Json event = event_of("X", span.name, span.track);
  event["cat"] = span.category;
  event["ts"] = microseconds(span.begin, origin);
  event["dur"] = microseconds(span.end, origin) - microseconds(span.begin, origin);
  Json& details = event["args"] = Json::object();
  for (const auto& [name, detail] : span.details) {
    details[name] = std::visit([](const auto& held) { return Json(held); }, detail);
  }
  return event;
}

}  // namespace

void write_chrome_trace(TraceTimeline timeline, const std::filesystem::path& file) {
  std::ranges::stable_sort(timeline.spans, {}, &TraceTimeline::Span::begin);
  TraceTimeline::Time origin =
      timeline.spans.empty() ? TraceTimeline::Time::max() : timeline.spans[0].begin;
  if (!timeline.queue.empty()) {
    origin = std::min(origin, timeline.queue[0].time);
  }

  std::ofstream stream(file, std::ios::binary);
  const auto write = [&stream](const Json& event, const char* before = ",\n") {
    stream << before << event.dump(-1, ' ', true, Json::error_handler_t::replace);
  };
  write(naming("process_name", 0, timeline.title), "{\"traceEvents\": [\n");
  for (size_t track = 0; track < timeline.tracks.size(); ++track) {
    write(naming("thread_name", track, timeline.tracks[track]));
  }
  for (const TraceTimeline::Span& span : timeline.spans) {
    write(span_event(span, origin));
  }
  for (const TraceTimeline::QueueDepth& level : timeline.queue) {
    Json event = event_of("C", "queue", 0);
    event["ts"] = microseconds(level.time, origin);
    event["args"]["batches"] = level.batches;
    write(event);
  }
  stream << "\n], \"displayTimeUnit\": \"ms\"}\n";
  stream.close();
  if (!stream) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + file.string());
  }
}

}  // namespace plugbench
