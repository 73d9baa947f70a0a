// The memory that a case needs, and the refusal of a case that would not fit.
#include <format>

#include "core/base/system/machine/free_memory.hpp"
#include "core/base/text/units.hpp"
#include "core/host/case_setup/case_setup.hpp"

namespace plugbench {
namespace {

double gibibytes(uint64_t bytes) {
  return static_cast<double>(bytes) / (1 << 30);
}

void require_room(uint64_t needed, uint64_t available, const char* memory,
                  const std::string& remedy) {
  if (needed > available) {
    throw pb::Error(
        std::format("needs {}{} bytes ({:.2f} GiB) of {}, and {} ({:.2f} GiB) are available; {}",
                    needed == too_many_bytes ? "over " : "", needed, gibibytes(needed), memory,
                    available, gibibytes(available), remedy),
        PB_OUT_OF_MEMORY);
  }
}

// Empty unless the parameters would not fit with any batch. Their gradients need not all be held.
std::string blame_parameters(const CaseSetup& setup, uint64_t available) {
  const int32_t precision = setup.config.precision;
  const bool halves =
      !setup.trains() && (precision == PB_PRECISION_BF16 || precision == PB_PRECISION_FP16);
  const int64_t states =
      setup.trains() ? setup.optimizer_table.state_count(setup.optimizer.get()) : 0;
  const int64_t parameters = setup.model->info().parameters;
  const uint64_t least = multiply_bytes(multiply_bytes(halves ? 2 : 4, 1 + states), parameters);
  return least <= available
             ? ""
             : std::format(
                   "the {} parameters {} take {:.2f} GiB or more, so choose a smaller model",
                   count_text(parameters), states > 0 ? "and the optimizer's state" : "alone",
                   gibibytes(least));
}

// What reading or writing these one at a time takes on the host.
MemoryNeed memory_for_largest(const std::vector<pb::TensorInfo>& tensors) {
  int64_t largest = 0;
  for (const pb::TensorInfo& tensor : tensors) {
    largest = std::max(largest, pb::element_count(tensor.shape));
  }
  return {0, multiply_bytes(sizeof(float), largest)};
}

}  // namespace

MemoryNeed CaseSetup::memory() const {
  MemoryNeed need = loader.memory();
  need += {model->info().memory_bytes, 0};
  need += evaluator ? evaluator->memory() : MemoryNeed{};
  if (config.weights.load || config.weights.save) {
    need += memory_for_largest(model->info().weights);
  }
  if (config.outputs.save) {
    need += loader_in_file_order().memory();
    need += memory_for_largest(model->info().outputs);
  }
  // A device that works in the host's memory has one pool for both.
  return device.asynchronous() ? need : MemoryNeed{add_bytes(need.device_bytes, need.host_bytes)};
}

void CaseSetup::check_memory() const {
  const MemoryNeed need = memory();
  const std::string smaller_step = model->info().sample_tokens > 0
                                       ? "lower batch_size or the length of a sequence"
                                       : "lower batch_size";
  const std::string remedy =
      smaller_step + (loader.queue_length() > 0 ? ", or pipeline.depth and pipeline.workers" : "");
  const uint64_t host_bytes = free_memory_bytes() / replicas.local_count();
  const bool apart = device.asynchronous();
  const uint64_t device_bytes = std::min(device.available_bytes(), apart ? UINT64_MAX : host_bytes);
  const std::string too_large = blame_parameters(*this, device_bytes);
  require_room(need.device_bytes, device_bytes, apart ? "device memory" : "memory",
               !too_large.empty() ? too_large
               : apart            ? smaller_step
                                  : remedy);
  require_room(need.host_bytes, host_bytes, "host memory", remedy);
}

}  // namespace plugbench
