#include "core/worker/self_check.hpp"

#include <format>
#include <numeric>

namespace plugbench {

Metrics read_self_checks(const Model& model) {
  constexpr std::string_view prefix = "errors.";
  Metrics counts;
  const std::vector<pb::TensorInfo>& outputs = model.info().outputs;
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (!outputs[index].name.starts_with(prefix)) {
      continue;
    }
    model.require_read();
    std::vector<float> values(static_cast<size_t>(pb::element_count(outputs[index].shape)));
    model.read(PB_READ_OUTPUT, index, values);
    const std::string name = outputs[index].name.substr(prefix.size());
    const double count = counts[name] = std::accumulate(values.begin(), values.end(), 0.0);
    if (count != 0) {
      throw pb::Error(std::format(
          "{}: its check of each step gives {} = {} and not 0, so the timing is void; suspect the "
          "dataset, the back end or the device",
          model.name(), name, count));
    }
  }
  return counts;
}

}  // namespace plugbench
