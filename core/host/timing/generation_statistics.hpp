// The two stages of generation, over a repeat's timed steps.
#pragma once

#include "core/host/case_setup/case_setup.hpp"
#include "core/host/timing/step_timer.hpp"

namespace plugbench {

class GenerationStatistics {
 public:
  explicit GenerationStatistics(const CaseSetup& setup) : setup_(setup) {}

  // Call it on every replica. A stage lasts as long as the slowest takes, as a whole step does.
  void add(const FinishedStep& step) {
    const double prefill = setup_.replicas.largest(step.prefill_seconds);
    const double decode = setup_.replicas.largest(step.decode_seconds);
    prefill_seconds_ += prefill;
    decode_seconds_ += decode;
    first_tokens_.add(prefill);
    output_tokens_.add(decode / std::max(1.0, decoded_tokens_));
  }

  // Call it once the repeat's `samples` is set.
  void add_to(Repeat& repeat) const {
    const auto add_rate = [&](const char* name, double tokens, double seconds, const char* none) {
      if (tokens > 0 && seconds > 0) {
        repeat.metrics[name] = tokens * static_cast<double>(repeat.samples) / seconds;
      } else {
        repeat.unmeasured[name] = tokens > 0 ? "the stage took no time that can be measured" : none;
      }
    };
    add_rate(prefill_rate_key, static_cast<double>(setup_.model->info().sample_tokens),
             prefill_seconds_, "the model does not count the tokens of its prompts");
    add_rate(decode_rate_key, decoded_tokens_, decode_seconds_,
             "the only new token comes from the prompt, so nothing is decoded");
    repeat.metrics[first_token_key] = prefill_seconds_ / static_cast<double>(repeat.steps);
    repeat.token_histograms[first_token_p99_key] = first_tokens_.histogram();
    if (repeat.metrics.contains(decode_rate_key)) {
      repeat.token_histograms[output_token_p99_key] = output_tokens_.histogram();
    } else {
      repeat.unmeasured[output_token_p99_key] = repeat.unmeasured[decode_rate_key];
    }
  }

 private:
  const CaseSetup& setup_;
  double decoded_tokens_ = static_cast<double>(setup_.model->info().new_tokens - 1);  // a request's
  double prefill_seconds_ = 0;
  double decode_seconds_ = 0;
  HistogramBuilder first_tokens_;
  HistogramBuilder output_tokens_;
};

}  // namespace plugbench
