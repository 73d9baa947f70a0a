// The checksums that a step of a soak takes, on the device, around its kernels.
#pragma once

#include "plugins/backends/device/allocation.hpp"
#include "plugins/backends/device/program.hpp"

namespace engine {

class Checksums {
 public:
  enum class Scope {
    // The gradients, the updated weights, the outputs, the logits behind each token, and all that
    // plugins' layers give. Any other wrong value matters only if it reaches one of these.
    results,
    every_kernel
  };
  struct Entry {
    std::string name;
    Tensor tensor;
    bool in_plugin = false;
  };

  Checksums(Device& device, const Program& program, std::span<const Kernel> kernels,
            const std::vector<Output>& outputs, Scope scope);

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] uint64_t bytes() const { return entries_.size() * sizeof(uint64_t); }
  [[nodiscard]] uint64_t* sums() const { return reinterpret_cast<uint64_t*>(sums_.get()); }

  // These are queued. A step that `moves_weights` takes theirs before the update, and not after.
  void before(size_t step, const Frame& frame, bool moves_weights) const;
  void after(size_t step, const Frame& frame, bool moves_weights) const;
  void after_all(const Frame& frame) const;

 private:
  using Indices = std::vector<size_t>;
  struct Around {
    Indices inputs, weights, results;
  };

  void add(Indices& list, Entry entry);
  void add_results(const Step& step, Around& around);
  void add_kernel(const Step& step, const Kernel& kernel, Around& around);
  void take(const Indices& list, const Frame& frame) const;

  Device& device_;
  std::vector<Entry> entries_;
  std::vector<Around> steps_;
  Indices outputs_;
  Allocation sums_;
};

}  // namespace engine
