#include "core/worker/same_weights.hpp"

#include <algorithm>
#include <string_view>

namespace plugbench {
namespace {

// Leaves this replica's values in `values`.
std::vector<size_t> gather_digests(Team& team, const Model& model, size_t index,
                                   std::vector<float>& values) {
  values.resize(static_cast<size_t>(pb::element_count(model.info().weights[index].shape)));
  model.read(PB_READ_WEIGHT, index, values);
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()),
                               values.size() * sizeof(float));
  return team.gather(std::hash<std::string_view>()(bytes));
}

}  // namespace

void share_weights(Team& team, Model& model) {
  std::vector<float> values;
  for (size_t i = 0; i < model.info().weights.size(); ++i) {
    const std::vector<size_t> digests = gather_digests(team, model, i, values);
    if (std::ranges::count(digests, digests.front()) != team.size()) {
      model.require_write();
      team.broadcast(values);
      model.write(i, values);
    }
  }
}

void check_same_weights(Team& team, const Model& model, Repeat& repeat) {
  const std::vector<pb::TensorInfo>& weights = model.info().weights;
  if (!model.can_read() || weights.empty()) {
    repeat.notes.push_back("the replicas' weights were not compared: " + model.name() +
                           " does not show them");
    return;
  }
  std::vector<float> values;
  for (size_t i = 0; i < weights.size(); ++i) {
    if ((weights[i].flags & PB_TENSOR_STATISTIC) != 0) {
      continue;
    }
    const std::vector<size_t> digests = gather_digests(team, model, i, values);
    if (digests[static_cast<size_t>(team.rank())] != digests.front()) {
      throw pb::Error(model.name() + ": its '" + weights[i].name +
                          "' is no longer that of replica 0; the optimizer must give the same "
                          "bits from the same gradients, on devices of the same kind",
                      PB_WRONG);
    }
  }
}

}  // namespace plugbench
