// The weights that are held only in a kernel's cache, in the order in which it reads them. Their
// masters all share one buffer, which holds each only while it is written, read or verified.
#pragma once

#include <map>
#include <optional>

#include "plugins/backends/passes/lowering.hpp"

namespace engine {

// Sets Tensor::replaceable in the calls of all of a model's programs.
void mark_replaceable(const std::vector<Program*>& programs, ModelTensors& tensors);

class PackedWeights {
 public:
  // Takes the step's weight, if the kernel's cache can stand for it.
  void add(const Step& step, const Kernel& kernel, Buffers& buffers);
  [[nodiscard]] bool holds(const Tensor& weight) const { return all_.contains(weight.buffer); }

  // These two do nothing for any other tensor. The first follows each write to a master.
  void pack(const Tensor& weight, Device& device, Frame frame);
  // Throws PB_WRONG unless it gives back what was packed.
  void unpack(const Tensor& weight, Device& device, Frame frame) const;
  // For when something else will fill the caches.
  void forget_contents();

 private:
  struct Packed {
    std::string layer;
    Kernel kernel;
    Tensor cache;
    std::optional<size_t> digest;
  };

  std::map<BufferId, Packed> all_;
  Tensor shared_;
};

}  // namespace engine
