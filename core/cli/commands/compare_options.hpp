// The options of the commands that end in a verdict on runs.
#pragma once

#include "core/base/text/refusal.hpp"
#include "core/cli/command.hpp"
#include "core/tools/compare/compare.hpp"

namespace plugbench {

class ComparisonOptions {
 public:
  // All but --junit.
  Options common_options() {
    return {{"threshold", "PERCENT", &threshold_,
             "the rise in time or memory that counts as a regression (default: 3%)"},
            {"quality-threshold", "PERCENT", &quality_threshold_,
             "the same for accuracy, loss and plugins' metrics (default: 2%)"},
            {"metric", "NAME", &metric_,
             "compare samples_per_second (the default), p50_latency, p99_latency, "
             "decode_tokens_per_second, seconds_to_target, peak_memory, or any other metric that "
             "has a direction"},
            {"vary", "KEY", &varied_,
             "let the runs differ in device, precision, dataset or pipeline.mode, or in a trend "
             "also in host"},
            {"strict", "", &given_.strict,
             "call a case inconclusive unless its runs were fully verified"},
            {"allow", "WHAT", &allowed_,
             "leave unsupported cases, inconclusive ones, or worse quality out of the exit code"},
            {"json", "FILE", &given_.json, "also write the verdicts as JSON"},
            {"markdown", "FILE", &given_.markdown, "also write them as Markdown"},
            {"html", "FILE", &given_.html, "also write them as a page with charts"}};
  }

  Options options() {
    return common_options() + Options{{"junit", "FILE", &given_.junit,
                                       "also write them as JUnit XML, with a test for each case"}};
  }

  // Throws Refusal.
  [[nodiscard]] CompareOptions parsed() const {
    CompareOptions options = given_;
    if (threshold_) {
      options.threshold = parse_threshold("--threshold", *threshold_);
    }
    if (quality_threshold_) {
      options.quality_threshold = parse_threshold("--quality-threshold", *quality_threshold_);
    }
    if (metric_) {
      options.metric = parse_metric(*metric_);
    }
    for (const std::string& key : varied_) {
      options.varied.insert(parse_condition(key));
    }
    for (const std::string& status : allowed_) {
      if (status == "unsupported") {
        options.allow_unsupported = true;
      } else if (status == "inconclusive") {
        options.allow_inconclusive = true;
      } else if (status == "worse") {
        options.allow_worse = true;
      } else {
        throw Refusal("--allow takes 'unsupported', 'inconclusive' or 'worse', not " +
                      in_quotes(status));
      }
    }
    return options;
  }

 private:
  CompareOptions given_;  // the options that need no parsing
  std::optional<std::string> threshold_;
  std::optional<std::string> quality_threshold_;
  std::optional<std::string> metric_;
  Words varied_;
  Words allowed_;
};

}  // namespace plugbench
