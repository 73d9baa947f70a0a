#include "core/compare/work.hpp"

#include <set>

#include "core/experiment/node.hpp"

namespace plugbench {
namespace {

bool defines_work(const std::string& key, ComparedMetric metric) {
  return (key.starts_with("model.") && key != "model.sha256") || key == "dataset.shape" ||
         key == "batch_size" || key == "replicas" || key == "phase" ||
         (metric == ComparedMetric::seconds_to_target && key.starts_with("measure.until."));
}

StoredTexts work_of(const StoredCase& stored, ComparedMetric metric) {
  StoredTexts work = stored.config;
  std::erase_if(work, [&](const auto& setting) { return !defines_work(setting.first, metric); });
  for (const auto& [key, shape] : stored.data) {
    if (key.starts_with("shapes.")) {
      work["the data's " + key] = shape;
    }
  }
  // These tell a model whose code changed, with the same name and options.
  if (stored.parameters) {
    work["the number of parameters"] = std::to_string(*stored.parameters);
  }
  if (stored.forward_macs) {
    work["the number of multiply-adds"] = std::to_string(*stored.forward_macs);
  }
  return work;
}

}  // namespace

// A key on one side only decides nothing: a newer plugin has more options, and a case that failed
// early knows no shapes.
std::string work_difference(const StoredCase& one, const StoredCase& other, ComparedMetric metric) {
  const auto in_words = [](const std::string& key, const std::string& first,
                           const std::string& second) {
    return key + " is " + in_quotes(first) + " in the first and " + in_quotes(second) +
           " in the second";
  };
  if (one.model != other.model) {
    return in_words("the model", one.model, other.model);
  }
  const StoredTexts theirs = work_of(other, metric);
  for (const auto& [key, value] : work_of(one, metric)) {
    if (const auto found = theirs.find(key); found != theirs.end() && found->second != value) {
      return in_words(key, value, found->second);
    }
  }
  return "";
}

void require_comparable(const StoredResults& run) {
  const Place place = place_in({run.file.string()});
  if (run.quick) {
    refuse(place,
           "these results are from --quick, and unfit for comparisons; run again without it");
  }
  std::set<std::string> ids;
  for (const StoredCase& stored : run.cases) {
    if (!ids.insert(stored.id).second) {
      refuse(place, "the results are damaged: two cases have the id " + in_quotes(stored.id));
    }
    if (stored.status == "ok" && stored.repeats.empty()) {
      refuse(place, "the results are damaged: " + in_quotes(stored.id) + " is ok with no repeats");
    }
  }
}

}  // namespace plugbench
