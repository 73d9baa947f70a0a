// Loads, reads and checks the weights that are held as a StoredMatrix, in their `master` tensors.
#pragma once

#include <map>

#include "plugins/backends/device/program.hpp"

namespace engine {

class StoredWeights {
 public:
  explicit StoredWeights(Device& device) : device_(device) {}

  // Quantises the weight's source, a few panels at a time.
  void write(const Weight& weight, const Tensor& master, const Frame& frame);
  // Gives the dequantised values, in the weight's own shape.
  void read(const Weight& weight, const Tensor& master, const Frame& frame, float* values) const;
  // Throws PB_WRONG unless each still holds what was written.
  void check(const Frame& frame) const;

 private:
  struct Written {
    Tensor master;
    size_t digest;
  };

  Device& device_;
  std::map<std::string, Written> written_;
};

// The bits for each weight, and what is rounded. Nothing where no weight is stored.
void report_storage(const std::vector<Weight>& weights, const Formats& formats,
                    const pb::Report& report);

}  // namespace engine
