#include "core/worker/model.hpp"

#include <algorithm>

#include "core/library/least_size.hpp"

namespace plugbench {
namespace {

bool is_sound(const PbTensorInfo* tensor) {
  return tensor != nullptr && tensor->size >= least_size<PbTensorInfo> && tensor->name != nullptr &&
         tensor->rank >= 0 && (tensor->rank == 0 || tensor->shape != nullptr) &&
         std::all_of(tensor->shape, tensor->shape + tensor->rank,
                     [](int64_t length) { return length >= 0; });
}

bool is_sound(const PbKernelInfo* kernel) {
  return kernel != nullptr && PB_HAS(PbKernelInfo, kernel, bytes) && kernel->layer != nullptr &&
         kernel->pass != nullptr && kernel->implementation != nullptr;
}

template <class Item>
void check_list(const std::string& model, const char* list, const Item* const* items,
                int64_t count) {
  if (count < 0 || (count > 0 && items == nullptr) ||
      !std::all_of(items, items + count, [](const Item* item) { return is_sound(item); })) {
    throw pb::Error(model + ": among the " + list +
                    " in its info, one is null, too small, or without a name or a shape");
  }
}

void check_info(const std::string& model, const PbModelInfo* info) {
  if (info == nullptr || info->size < least_size<PbModelInfo>) {
    throw pb::Error(model + ": its info is null or too small");
  }
  check_list(model, "weights", info->weights, info->weight_count);
  check_list(model, "outputs", info->outputs, info->output_count);
  check_list(model, "kernels", info->kernels, info->kernel_count);
}

PbStep raw_step(const StepInput& input, double* loss, const PbHook* hook) {
  return {PB_STEP_SIZE, input.phase, input.index, input.fields, input.learning_rate_factor,
          loss,         hook};
}

}  // namespace

std::optional<PbNetworkInterface> network_of(const Component& model) {
  const auto network = find_table<PbNetworkInterface>(*model.raw, PB_NETWORK_ID);
  if (network) {
    require_slots(model.name, {{"describe", network->describe}});
  }
  return network;
}

Model::Model(const Component& component, const Device& device, const PbModelRequest& request,
             const PbValues* choices)
    : name_(component.name), request_(request) {
  const PbBackendInterface& backend = device.table();
  const std::optional<PbNetworkInterface> network = network_of(component);
  if (network) {
    require_slots(device.name(),
                  {{"compile", backend.compile}, {"model_table", backend.model_table}});
    network_ = *network;
    table_ = copy_table(backend.model_table);
  } else {
    table_ = component.table<PbModelInterface>(PB_MODEL_ID);
    require_slots(name_, {{"create", table_.create}});
  }
  require_slots(network ? device.name() : name_, {{"destroy", table_.destroy},
                                                  {"info", table_.info},
                                                  {"prepare", table_.prepare},
                                                  {"step", table_.step}});
  void* created = nullptr;
  if (network) {
    call_as(name_, backend.compile, device.handle(), &network_, &request_, choices, &created);
  } else {
    call_as(name_, table_.create, &request_, &created);
  }
  handle_ = Handle(created, table_.destroy);
  raw_info_ = table_.info(created);
  check_info(name_, raw_info_);
  info_ = pb::unpack(*raw_info_);
}

void Model::prepare() {
  call_as(name_, table_.prepare, handle_.get());
}

void Model::step(const StepInput& input, double* loss, KernelHook* hook) {
  const PbStep step = raw_step(input, loss, hook != nullptr ? hook->get() : nullptr);
  call_as(name_, table_.step, handle_.get(), &step);
  if (hook != nullptr) {
    hook->rethrow();
  }
}

void Model::read(int32_t what, size_t index, std::span<float> values) const {
  call_as(name_, table_.read, handle_.get(), what, static_cast<int64_t>(index), values.data());
}

void Model::write(size_t index, std::span<const float> values) {
  call_as(name_, table_.write, handle_.get(), static_cast<int64_t>(index), values.data());
}

void Model::report(const PbReport* report) const {
  if (table_.report != nullptr) {
    call_as(name_, table_.report, handle_.get(), report);
  }
}

void Model::verify(const StepInput& input, double* loss, const PbReport* report) {
  const PbStep step = raw_step(input, loss, nullptr);
  call_as(name_, table_.verify, handle_.get(), &step, report);
}

}  // namespace plugbench
