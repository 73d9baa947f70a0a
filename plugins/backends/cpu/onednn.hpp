// Builds a kernel from oneDNN primitives, which are made once. A run only sets their addresses.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "plugins/backends/cpu/kernels.hpp"

namespace cpu {

using Descriptor = dnnl::memory::desc;

const dnnl::engine& cpu_engine();

dnnl::memory::data_type type_of(const Tensor& tensor);
// Empty for an operand that is absent.
Descriptor describe(const Tensor& tensor);
// For an operation that treats all elements alike.
Descriptor describe_flat(const Tensor& tensor);
// Lets the primitive choose the layout.
Descriptor describe_any(const Tensor& tensor);
// Strict fp32 whatever the environment says, scratch memory from the arena, and the activation.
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
  // Does nothing for no activation.
  void add_activation(engine::Activation activation, const Tensor& x, const Tensor& y);
  // Adds a reorder, unless the weights are in the wanted layout already. With `constant`, it runs
  // only when they have changed.
  Locator reordered_weights(const Tensor& w, const Descriptor& wanted, bool constant);
  // Workspace that lasts for the whole sequence.
  Locator temporary(const Descriptor& descriptor);
  void add_reorder(const Descriptor& from, const Locator& source, const Tensor& target);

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
