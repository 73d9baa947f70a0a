// What may be compared at all: the same work, under the same conditions unless they are varied.
#include <algorithm>
#include <format>

#include "core/base/text/refusal.hpp"
#include "core/tools/compare/pairing.hpp"

namespace plugbench {
namespace {

// The settings and figures that define what a step computes.
Properties work_of(const CaseResult& result, const std::string& metric) {
  Properties work;
  for (const auto& [key, value] : result.settings) {
    if ((key.starts_with("model.") && key != "model.sha256" && !condition_of(key)) ||
        key == "dataset.shape" || key == "batch_size" || key == "replicas" || key == "phase" ||
        (key == "measure.soak" && value == "true") ||
        (metric.ends_with("_to_target") && key.starts_with("measure.until."))) {
      work[key] = value;
    }
  }
  if (result.data) {
    for (const auto& [name, shape] : result.data->shapes) {
      work["the data's shapes." + name] = pack(shape).dump();
    }
  }
  if (result.sample_tokens) {
    work[result.new_tokens ? "the length of a prompt" : "the length of a sequence"] =
        std::to_string(*result.sample_tokens);
  }
  if (result.new_tokens) {
    work["the number of new tokens"] = std::to_string(*result.new_tokens);
  }
  // These reveal a model whose code changed, with the same name and options.
  if (result.parameters) {
    work["the number of parameters"] = std::to_string(*result.parameters);
  }
  if (result.forward_macs) {
    work["the number of multiply-adds"] = std::to_string(*result.forward_macs);
  }
  return work;
}

std::string in_words(const std::string& key, const std::string& first, const std::string& second) {
  const auto shown = [](const std::string& value) {
    return value.empty() ? "not set" : in_quotes(value);
  };
  return key + " is " + shown(first) + " in the first and " + shown(second) + " in the second";
}

// Whether the setting is a path with variables that can expand to `path`. Results hold no
// variable's value, so only what follows the last variable can tell.
bool can_expand_to(const Properties& settings, const std::string& key, const std::string& path) {
  if (value_in(settings, "paths_with_variables").find('"' + key + '"') == std::string::npos) {
    return false;
  }
  const std::string written = value_in(settings, key);
  const std::filesystem::path ending =
      std::filesystem::path(written.substr(written.rfind('}') + 1)).lexically_normal();
  return path.starts_with('/') && path.find("${") == std::string::npos &&
         (written.find("/..") != std::string::npos || path.ends_with(ending.native()));
}

bool same_setting(const CaseResult& one, const CaseResult& other, const std::string& key) {
  const std::string a = value_in(one.settings, key);
  const std::string b = value_in(other.settings, key);
  // `cuda` is `cuda:0`.
  return a == b || (key == "device" && (a == b + ":0" || b == a + ":0")) ||
         can_expand_to(one.settings, key, b) || can_expand_to(other.settings, key, a);
}

// Of the files behind a setting. Empty where the results have none.
std::string fingerprint_of(const CaseResult& result, const std::string& key) {
  constexpr std::string_view prefix = "dataset.";
  const bool of_dataset = key.starts_with(prefix);
  return result.data && (of_dataset || key.starts_with("model."))
             ? value_in(result.data->fingerprints, key.substr(of_dataset ? prefix.size() : 0))
             : "";
}

// The keys of a condition in which the sides must agree, the kind of dataset first.
std::vector<std::string> keys_of(Condition condition, const Side& first, const Side& second) {
  const Properties& one = first.result->settings;
  const Properties& other = second.result->settings;
  const bool same_plugins =
      std::ranges::is_permutation(first.run->environment.plugins, second.run->environment.plugins,
                                  {}, &UsedPlugin::sha256, &UsedPlugin::sha256);
  std::vector<std::string> keys;
  for (const Properties* settings : {&one, &other}) {
    for (const auto& [key, value] : *settings) {
      // Another build of a plugin may have more options, but a path is other data in any build.
      const bool counts = (one.contains(key) && other.contains(key)) || same_plugins ||
                          key == "devices" || key == "model.storage" ||
                          value.find_first_of("/$") != std::string::npos;
      if (counts && condition_of(key) == condition && key != "dataset.sha256") {
        keys.insert(key == "dataset.type" ? keys.begin() : keys.end(), key);
      }
    }
  }
  return keys;
}

// The first thing in which the sides' condition differs, in words; empty where there is none.
std::string condition_difference(Condition condition, const Side& first, const Side& second) {
  const CaseResult& one = *first.result;
  const CaseResult& other = *second.result;
  for (const std::string& key : keys_of(condition, first, second)) {
    const std::string a = fingerprint_of(one, key);
    const std::string b = fingerprint_of(other, key);
    // Where both sides know what a path held, the path itself does not matter.
    if (!a.empty() && !b.empty()) {
      if (a != b) {
        return "the files at " + key + " hold other data in the second than in the first";
      }
    } else if (!same_setting(one, other, key)) {
      return in_words(key, value_in(one.settings, key), value_in(other.settings, key));
    }
  }
  // The same settings can lead to another kind of device, or to other data.
  const auto found = [condition](const CaseResult& result) {
    const bool has_samples = result.data && result.data->samples > 0;
    return condition == Condition::device                   ? value_in(result.device, "name")
           : condition == Condition::dataset && has_samples ? std::to_string(result.data->samples)
                                                            : "";
  };
  const std::string a = found(one);
  const std::string b = found(other);
  return a.empty() || b.empty() || a == b
             ? ""
             : in_words(condition == Condition::device ? "the device" : "the number of samples", a,
                        b);
}

}  // namespace

std::optional<Condition> condition_of(const std::string& key) {
  if (key == "device" || key == "devices") {
    return Condition::device;
  }
  if (key == "dataset" || key.starts_with("dataset.")) {
    return Condition::dataset;
  }
  if (key == "pipeline" || key == "pipeline.mode") {
    return Condition::pipeline_mode;
  }
  if (key == "host") {
    return Condition::host;
  }
  return key == "precision" || key == "model.storage" ? std::optional(Condition::precision)
                                                      : std::nullopt;
}

// A key on one side only decides nothing: a newer plugin has more options, and a case that failed
// early knows no shapes.
std::string work_difference(const CaseResult& one, const CaseResult& other,
                            const std::string& metric) {
  if (one.config.model.type != other.config.model.type) {
    return in_words("the model", one.config.model.type, other.config.model.type);
  }
  const Properties theirs = work_of(other, metric);
  for (const auto& [key, value] : work_of(one, metric)) {
    const auto found = theirs.find(key);
    const std::string a = fingerprint_of(one, key);
    const std::string b = fingerprint_of(other, key);
    if (!a.empty() && !b.empty()) {
      if (a != b) {
        return "the files at " + key + " are not the same in the second as in the first";
      }
    } else if (found != theirs.end() && found->second != value &&
               !(one.settings.contains(key) && same_setting(one, other, key))) {
      return in_words(key, value, found->second);
    }
  }
  return "";
}

void require_alike(const Side& first, const Side& second, const CompareOptions& options) {
  const CaseResult& one = *first.result;
  const CaseResult& other = *second.result;
  const std::string both = in_quotes(one.config.id) + " of " + run_name(*first.run) + " and " +
                           in_quotes(other.config.id) + " of " + run_name(*second.run);
  if (const std::string cause = work_difference(one, other, options.metric); !cause.empty()) {
    throw Refusal(printable(both + " are different work: " + cause +
                            "; compare cases of the same model, data shape, batch and phase"));
  }
  // A case that failed before it was planned may not even have been given a device.
  if (!(first.is_ok() || one.data) || !(second.is_ok() || other.data)) {
    return;
  }
  std::set<Condition> varied = options.varied;
  // Each kind of dataset brings its own default mode.
  if (varied.contains(Condition::dataset) &&
      value_in(one.settings, "dataset.type") != value_in(other.settings, "dataset.type")) {
    varied.insert(Condition::pipeline_mode);
  }
  for (const char* key : {"device", "precision", "dataset", "pipeline.mode"}) {
    const Condition condition = parse_condition(key);
    const std::string cause = condition_difference(condition, first, second);
    if (!cause.empty() && !varied.contains(condition)) {
      throw Refusal(printable(std::format(
          "{} have different conditions: {}; if that is what you mean to compare, add --vary {}",
          both, cause, key)));
    }
  }
}

// An id holds the model, so runs of different models share none. That is the wrong folder, whereas
// the same work under another label is a missing case.
void require_common_case(const Results& baseline, const Results& candidate,
                         const std::string& metric) {
  for (const CaseResult& one : baseline.cases) {
    if (std::ranges::any_of(candidate.cases, [&](const CaseResult& other) {
          return one.config.id == other.config.id || work_difference(one, other, metric).empty();
        })) {
      return;
    }
  }
  const CaseResult& one = baseline.cases.front();
  const CaseResult& other = candidate.cases.front();
  throw Refusal(printable(std::format(
      "{} and {} did different work, and have no case in common: between {} and {}, {}; compare "
      "runs of the same experiment",
      run_name(baseline), run_name(candidate), in_quotes(one.config.id), in_quotes(other.config.id),
      work_difference(one, other, metric))));
}

void require_comparable(const Results& run) {
  const Place place = place_in({run.file.string()});
  if (run.quick) {
    refuse(place,
           "these results are from --quick, and unfit for comparisons; run again without it");
  }
  std::set<std::string> ids;
  for (const CaseResult& result : run.cases) {
    const std::string& id = result.config.id;
    if (!ids.insert(id).second) {
      refuse(place, "the results are damaged: two cases have the id " + in_quotes(id));
    }
    if (result.status == Status::ok && result.repeats.empty()) {
      refuse(place, "the results are damaged: " + in_quotes(id) + " is ok with no repeats");
    }
  }
}

}  // namespace plugbench
