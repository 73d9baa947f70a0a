// Several kernels as one, with tensors of their own between them.
#pragma once

#include "plugins/backends/cpu/kernels.hpp"

namespace cpu {

class Pipeline {
 public:
  // The operands of the step that it stands for.
  explicit Pipeline(const engine::Tensors& operands);

  // A tensor in the workspace, for the kernels that are added.
  Tensor temporary(const pb::Shape& shape, engine::Layout layout, PbType type = pb::float32);
  // An fp32 copy, by a kernel that it adds. An absent tensor stays absent.
  Tensor widened(const Tensor& narrow, engine::Layout layout = engine::Layout::planar);
  // At most one of them may have a cache.
  void add(Kernel kernel) { kernels_.push_back(std::move(kernel)); }

  // Puts each candidate between the kernels so far and those of `after`. Their names are joined.
  [[nodiscard]] Candidates around(Candidates middle, const std::vector<Kernel>& after = {}) const;

 private:
  [[nodiscard]] Kernel finish() const;

  engine::BufferId first_temporary_ = 0;
  std::vector<uint64_t> offsets_;
  uint64_t temporary_bytes_ = 0;
  std::vector<Kernel> kernels_;
};

}  // namespace cpu
