#include "core/tools/short_run/short_run.hpp"

#include <algorithm>

#include "core/base/system/files/io.hpp"
#include "core/base/text/refusal.hpp"

namespace plugbench {

// The length is in seconds whatever the file says, because a few steps may all be served by batches
// that were ready when the clock started.
void shorten_cases(Results& results) {
  constexpr double usual_seconds = 2;
  results.quick = true;
  for (CaseResult& result : results.cases) {
    Measure& measure = result.config.measure;
    const Measure given = measure;
    measure = {.repeats = 1,
               .seconds = given.seconds.value_or(usual_seconds),
               .evaluate = false,
               .cooldown_seconds = given.cooldown_seconds,
               .timeout_seconds = given.timeout_seconds};
    // The wait for the very first batch says nothing of the rest, nor does a buffer's first use.
    if (const int64_t warmup_steps = given.warmup_steps.value_or(0); warmup_steps > 0) {
      measure.warmup_steps = std::max<int64_t>(warmup_steps, 2);
    }
    result.config.weights.save.reset();
    result.config.outputs.save.reset();
  }
}

// OutputFolder refuses a folder with results, in its own words.
void require_no_findings(const std::optional<std::filesystem::path>& out, const char* file_name) {
  if (std::error_code ignored;
      out && exists(*out / file_name, ignored) && !exists(*out / "results.json", ignored)) {
    throw Refusal("this would overwrite " + (*out / file_name).string() +
                  "; choose another folder with --out");
  }
}

std::filesystem::path write_findings(const OutputFolder& output, const char* file_name,
                                     const Json& cases, size_t main) {
  Json json{{"format", 1}};
  json.update(cases.at(main));
  json["cases"] = cases;
  std::filesystem::path file = output.path() / file_name;
  replace_file(file,
               json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n",
               Durability::power_loss);
  return file;
}

}  // namespace plugbench
