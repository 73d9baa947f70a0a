// From results to the JSON that tiny-cuda-nn's image benchmark writes.
#include <algorithm>

#include "core/base/text/printable.hpp"
#include "core/base/text/refusal.hpp"
#include "core/tools/exchange/formats.hpp"

namespace plugbench {
namespace {

struct Phases {
  const CaseResult* training = nullptr;
  const CaseResult* inference = nullptr;
};

// tiny-cuda-nn's word for one curve of its plot.
struct Method {
  std::string model;
  Properties settings;
  std::map<int64_t, Phases> by_batch_size;
};

// Training and inference run for different lengths, and only training has weights worth saving.
Properties settings_of_method(const CaseResult& result) {
  Properties settings = result.settings;
  std::erase_if(settings, [](const auto& setting) {
    const std::string& key = setting.first;
    return key == "batch_size" || key == "phase" || key == "weights.save" ||
           key == "outputs.save" || key.starts_with("measure.");
  });
  return settings;
}

// A case whose place is taken, by one that was only measured differently, opens another method.
std::vector<Method> methods_of(const std::vector<CaseResult>& cases) {
  std::vector<Method> methods;
  for (const CaseResult& result : cases) {
    if (result.config.phase == PB_PHASE_GENERATE) {
      continue;
    }
    Properties settings = settings_of_method(result);
    const auto phase =
        result.config.phase == PB_PHASE_TRAIN ? &Phases::training : &Phases::inference;
    auto method = std::ranges::find_if(methods, [&](const Method& other) {
      const auto phases = other.by_batch_size.find(result.config.batch_size);
      return (phases == other.by_batch_size.end() || phases->second.*phase == nullptr) &&
             other.settings == settings;
    });
    if (method == methods.end()) {
      method = methods.insert(method, {result.config.model.type, std::move(settings)});
    }
    method->by_batch_size[result.config.batch_size].*phase = &result;
  }
  return methods;
}

// The model, and each setting that some other method of that model does not share.
std::string name_among(const Method& method, const std::vector<Method>& methods) {
  std::string name = method.model;
  for (const auto& [key, value] : method.settings) {
    const bool tells_apart = std::ranges::any_of(methods, [&](const Method& other) {
      const auto theirs = other.settings.find(key);
      return other.model == method.model &&
             (theirs == other.settings.end() || theirs->second != value);
    });
    if (tells_apart) {
      name.append(" ").append(key).append("=").append(value);
    }
  }
  return name;
}

Json throughput(const CaseResult* result) {
  const auto rate = result != nullptr ? result->samples_per_second : std::nullopt;
  return rate ? Json(rate->mean) : Json();
}

}  // namespace

Converted export_tcnn_results(const Results& results) {
  const std::vector<Method> methods = methods_of(results.cases);
  if (methods.empty()) {
    throw Refusal(
        "the format tcnn holds only training and inference, and every case generates; use "
        "`plugbench report --csv`");
  }
  Json json = Json::object();
  for (const Method& method : methods) {
    const std::string plain = name_among(method, methods);
    std::string name = plain;
    for (int number = 2; json.contains(name); ++number) {
      name = plain + " #" + std::to_string(number);
    }
    for (const auto& [batch_size, phases] : method.by_batch_size) {
      json[name].push_back({{"batch_size", batch_size},
                            {"training_throughput", throughput(phases.training)},
                            {"inference_throughput", throughput(phases.inference)}});
    }
  }
  Converted converted{json.dump(2, ' ', /*ensure_ascii=*/true) + "\n"};
  for (const CaseResult& result : results.cases) {
    if (result.config.phase == PB_PHASE_GENERATE) {
      converted.notes.push_back(printable(
          result.config.id + ": it is left out, as the format has no place for generation"));
    } else if (!result.samples_per_second) {
      converted.notes.push_back(printable(result.config.id +
                                          ": its throughput is null, as its status is " +
                                          name_of(result.status)));
    }
  }
  return converted;
}

// By our layout and order of keys: tiny-cuda-nn's own file has the same keys.
bool is_tcnn_export(std::string_view content) {
  const size_t row = content.find('\n', 2);
  return content.starts_with("{\n  \"") && row != std::string_view::npos &&
         content.substr(row).starts_with("\n    {\n      \"batch_size\": ") &&
         content.find(",\n      \"training_throughput\": ") <
             content.find(",\n      \"inference_throughput\": ") &&
         content.ends_with("\n    }\n  ]\n}\n");
}

}  // namespace plugbench
