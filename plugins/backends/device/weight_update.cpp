#include "plugins/backends/graph/weight_update.hpp"

#include <plugbench/error.hpp>

#include "plugins/backends/device/device.hpp"

namespace engine {

Tensors WeightUpdate::operands(Tensors others) const {
  others.insert(others.end(), state.begin(), state.end());
  others.insert(others.end(), {master, copy});
  return others;
}

void WeightUpdate::apply(const Frame& frame, int64_t first, int64_t count,
                         const float* gradient) const {
  std::vector<float*> slots;
  slots.reserve(state.size());
  for (const Tensor& slot : state) {
    slots.push_back(frame.at<float>(slot) + first);
  }
  const PbUpdate update{PB_UPDATE_SIZE,
                        weight_name.c_str(),
                        std::ssize(master.shape),
                        count,
                        frame.at<float>(master) + first,
                        gradient,
                        slots.data(),
                        copy ? frame.at<uint16_t>(copy) + first : nullptr,
                        copy.type};
  pb::call(table->update, optimizer, &frame.context, &update);
}

Kernel kernel_of(const WeightUpdate& update, const Tensor& gradient) {
  const auto run = [update, gradient](const Frame& frame) {
    update.apply(frame, 0, gradient.count(), frame.at<float>(gradient));
  };
  return {update.name(), run, PB_OPTIMIZER_WORKSPACE_BYTES};
}

}  // namespace engine
