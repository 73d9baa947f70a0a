// What the terminal's table and the reports have in common, so that they show the same things: the
// quantities that get a column, the merging of notes, and the spelling of numbers.
#pragma once

#include <functional>
#include <span>

#include "core/host/results/results.hpp"

namespace plugbench {

// Empty, or none, where the key is absent.
std::string text_at(const Properties& texts, const std::string& key);

std::string rate_text(double rate);     // 1.20 and 1,300: 1.200 would pass for thousands
std::string time_text(double seconds);  // 53.72 µs
std::string size_text(double bytes);
std::string margin_text(const CaseResult& result);  // ±1.4%, or empty without an interval
std::string margin_text(const CaseResult& result, const std::string& metric);
std::string prefixed_text(double amount, const std::string& unit);  // 53.72 GFLOP/s
std::string success_text(int64_t total, int64_t verified);  // "Both cases ran and were verified."

// In inference, which results of any age can say from their step times.
std::optional<double> p50_latency(const CaseResult& result);
std::optional<double> p99_latency(const CaseResult& result);

// The settings that have one value in all cases.
Properties shared_settings(std::span<const Results> runs);

// A column besides the rate of samples and its interval.
struct ResultColumn {
  struct Format {
    std::string heading;
    std::string (*text)(double) = nullptr;
  };
  enum class Topic { tokens, speed, latency, cost, quality };

  Topic topic = Topic::speed;
  std::function<std::optional<double>(const CaseResult&)> value;
  Format in_terminal;  // narrow, with the unit in the heading where it can be
  Format in_report = in_terminal;
  std::string interval_metric;  // whose interval goes with it, if any
};

// In the order of their topics. Some may have no value in any case.
std::vector<ResultColumn> result_columns(std::span<const Results> runs);

// A note or a failure, and the cases or runs that it concerns.
struct Remark {
  std::string status;  // empty for a note
  std::string text;
  std::vector<std::string> subjects;
};

// Keeps each sentence once, in the order in which they first came. Notes on cases that differ only
// in their numbers become one, with ranges: "other processes took up to 12%–47% of the cores".
class RemarkList {
 public:
  void add(const std::string& status, const std::string& text, const std::string& subject);
  [[nodiscard]] std::vector<Remark> all() const;

 private:
  struct Entry {
    std::string status;
    std::vector<std::string> around;  // the text before, between and after its numbers
    std::vector<std::map<double, std::string>> numbers;  // those met at each place, as spelled
    std::vector<std::string> subjects;
  };

  std::vector<Entry> entries_;
  std::map<std::pair<std::string, std::vector<std::string>>, size_t> places_;
};

}  // namespace plugbench
