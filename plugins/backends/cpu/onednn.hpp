// Builds a kernel from oneDNN primitives, which are made once. A run only sets their addresses.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "plugins/backends/cpu/kernels.hpp"

namespace cpu {

using Descriptor = dnnl::memory::desc;

const dnnl::engine& cpu_engine();

dnnl::memory::data_type type_of(const Tensor& tensor);
// For a dense tensor that can be read in this layout. Empty for an operand that is absent.
Descriptor describe(const Tensor& tensor, engine::Layout layout = engine::Layout::planar);
// Strict fp32 whatever the environment says, scratch memory from the arena, and a simple
// activation.
dnnl::primitive_attr attributes(engine::Activation fused = {});

// Where an argument is when the kernel runs.
using Locator = std::function<void*(const Frame&)>;

struct Argument {
  Argument(int kind, Locator locator) : id(kind), locate(std::move(locator)) {}
  Argument(int kind, const Tensor& tensor);

  int id;          // DNNL_ARG_*
  Locator locate;  // empty for an operand that is absent
};

class Sequence {
 public:
  // The first primitive added gives the kernel its name.
  void add(const dnnl::primitive_desc_base& description, const std::vector<Argument>& arguments);
  // Adds a reorder, unless the weights are in the wanted layout already. For constant ones, it runs
  // only when they have changed.
  Locator reordered_weights(const Tensor& w, const Descriptor& stored, const Descriptor& wanted);
  // Workspace that lasts for the whole sequence.
  Locator temporary(const Descriptor& descriptor);
  void add_reorder(const Descriptor& from, const Locator& source, const Descriptor& to,
                   const Tensor& target);

  [[nodiscard]] Kernel finish(engine::Activation fused = {}) const;

 private:
  using Run = std::function<void(const Frame&)>;
  Run bind(const dnnl::primitive_desc_base& description, std::vector<Argument> arguments);
  Run bind_reorder(const Descriptor& from, const Locator& source, const Descriptor& to,
                   const Locator& target);

  Kernel kernel_;
  std::vector<Run> runs_;
};

// Turns oneDNN's exceptions into ours; "unimplemented" becomes pb::Unsupported.
Kernel translating(const std::function<Kernel()>& build);

}  // namespace cpu
