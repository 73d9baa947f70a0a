#include "plugins/backends/cpu/pipeline.hpp"

#include <algorithm>

namespace cpu {

Pipeline::Pipeline(const engine::Tensors& operands) {
  for (const Tensor& operand : operands) {
    first_temporary_ = std::max(first_temporary_, operand.buffer + 1);
  }
}

Tensor Pipeline::temporary(const pb::Shape& shape, engine::Layout layout, PbType type) {
  Tensor tensor{shape, type, layout,
                first_temporary_ + static_cast<engine::BufferId>(offsets_.size())};
  offsets_.push_back(temporary_bytes_);
  temporary_bytes_ += engine::aligned(tensor.bytes());
  return tensor;
}

Tensor Pipeline::widened(const Tensor& narrow, engine::Layout layout) {
  if (!narrow) {
    return {};
  }
  Tensor wide = temporary(narrow.shape, layout);
  add(make_kernel(engine::Convert{1, narrow, wide}));
  return wide;
}

Candidates Pipeline::around(Candidates middle, const std::vector<Kernel>& after) const {
  for (Candidate& candidate : middle) {
    candidate.build = [before = *this, after, build = candidate.build] {
      Pipeline pipeline = before;
      pipeline.add(build());
      pipeline.kernels_.insert(pipeline.kernels_.end(), after.begin(), after.end());
      return pipeline.finish();
    };
  }
  return middle;
}

Kernel Pipeline::finish() const {
  if (kernels_.size() == 1) {
    return kernels_.front();
  }
  Kernel whole;
  for (const Kernel& kernel : kernels_) {
    whole.implementation += (whole.implementation.empty() ? "" : ", then ") + kernel.implementation;
    whole.workspace_bytes =
        std::max(whole.workspace_bytes, temporary_bytes_ + kernel.workspace_bytes);
    whole.cache_bytes += kernel.cache_bytes;
    whole.cached = kernel.cached ? kernel.cached : whole.cached;
    whole.warning += kernel.warning;
    whole.executed_flops += kernel.executed_flops;
  }
  const auto each = [this](std::function<void(const Frame&)> Kernel::* action) {
    return [pipeline = *this, action](const Frame& frame) {
      const auto given = frame.addresses.first(pipeline.first_temporary_);
      std::vector<void*> addresses(given.begin(), given.end());
      for (const uint64_t offset : pipeline.offsets_) {
        addresses.push_back(frame.workspace(offset));
      }
      Frame inner = frame;
      inner.addresses = addresses;
      inner.context.workspace = frame.workspace(pipeline.temporary_bytes_);
      inner.context.workspace_bytes -= pipeline.temporary_bytes_;
      for (const Kernel& kernel : pipeline.kernels_) {
        if (kernel.*action) {
          (kernel.*action)(inner);
        }
      }
    };
  };
  whole.run = each(&Kernel::run);
  whole.refresh = each(&Kernel::refresh);
  if (std::ranges::any_of(kernels_,
                          [](const Kernel& kernel) { return kernel.restore != nullptr; })) {
    whole.restore = each(&Kernel::restore);
  }
  return whole;
}

}  // namespace cpu
