// Builds one of cuDNN's operation graphs on tensors of four axes, an operation at a time.
#pragma once

#include <map>

#include "plugins/backends/cuda/cudnn/descriptor.hpp"
#include "plugins/backends/graph/tensor.hpp"

namespace gpu::cudnn {

cudnnDataType_t data_type_of(PbType type);

// What a plan needs at each call beside its workspace, by the tensors' unique ids.
struct Bindings {
  std::map<int64_t, engine::Tensor> tensors;
  std::map<int64_t, uint32_t> scalars;  // the bits of a float or an int32, on the host
};

class OperationGraph {
 public:
  struct Value {
    pb::Shape shape;
    pb::Shape strides;
    cudnnDataType_t type;
    Descriptor descriptor;
  };

  // An input or a result in the device's memory, aligned to 16 bytes.
  Value in_memory(const engine::Tensor& tensor);
  // One that never reaches memory. It is row-major unless it has strides.
  Value intermediate(const pb::Shape& shape, cudnnDataType_t type = CUDNN_DATA_FLOAT,
                     const pb::Shape& strides = {});
  Value scalar(float value);
  Value scalar(int32_t value);

  // These return `result`. Later inputs of a function broadcast to the first.
  Value apply(cudnnPointwiseMode_t mode, const std::vector<Value>& inputs, const Value& result);
  Value matmul(const Value& a, const Value& b, const Value& result);
  // Over the axes along which the result is shorter.
  Value reduce(cudnnReduceTensorOp_t operation, const Value& x, const Value& result);

  // With a result like the first input.
  Value apply(cudnnPointwiseMode_t mode, const std::vector<Value>& inputs);
  // Each element's index along an axis, in int32.
  Value indices(const Value& x, int64_t axis);
  // With the last two axes exchanged.
  Value transposed(const Value& x, cudnnDataType_t type);

  [[nodiscard]] Descriptor finish(cudnnHandle_t handle) const;
  [[nodiscard]] const Bindings& bindings() const { return bindings_; }

 private:
  enum class Place { device, host, nowhere };

  Value describe(const pb::Shape& shape, const pb::Shape& strides, cudnnDataType_t type,
                 Place place);
  Value add_pointwise(Descriptor function, const std::vector<Value>& inputs, const Value& result);

  int64_t last_uid_ = 0;
  std::vector<Descriptor> operations_;
  Bindings bindings_;
};

}  // namespace gpu::cudnn
