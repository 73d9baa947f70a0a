#include "plugins/backends/cuda/cudnn/operation_graph.hpp"

#include <array>
#include <bit>

namespace gpu::cudnn {
namespace {

using GraphValue = OperationGraph::Value;

constexpr int64_t tensor_alignment_bytes = 16;

Descriptor function_of(cudnnPointwiseMode_t mode, cudnnDataType_t arithmetic) {
  return Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
      .set(CUDNN_ATTR_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, arithmetic);
}

}  // namespace

cudnnDataType_t data_type_of(PbType type) {
  return type == pb::float32    ? CUDNN_DATA_FLOAT
         : type == pb::bfloat16 ? CUDNN_DATA_BFLOAT16
                                : CUDNN_DATA_HALF;
}

GraphValue OperationGraph::describe(const pb::Shape& shape, const pb::Shape& strides,
                                    cudnnDataType_t type, Place place) {
  return {shape, strides, type,
          Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
              .set(CUDNN_ATTR_TENSOR_DATA_TYPE, type)
              .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
              .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
              .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, ++last_uid_)
              .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, tensor_alignment_bytes)
              .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, place == Place::nowhere)
              .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, place == Place::host)
              .finalize("describing a tensor")};
}

GraphValue OperationGraph::in_memory(const engine::Tensor& tensor) {
  // cuDNN judges the stride of an axis of length 1 like any other.
  pb::Shape strides = tensor.strides();
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (tensor.shape[axis] == 1 && tensor.layout == engine::Layout::strided) {
      const auto bytes = static_cast<uint64_t>(tensor.span() * pb::size_of(tensor.type));
      strides[axis] = static_cast<int64_t>(engine::aligned(bytes)) / pb::size_of(tensor.type);
    }
  }
  bindings_.tensors[last_uid_ + 1] = tensor;
  return describe(tensor.shape, strides, data_type_of(tensor.type), Place::device);
}

GraphValue OperationGraph::intermediate(const pb::Shape& shape, cudnnDataType_t type,
                                        const pb::Shape& strides) {
  return describe(shape, strides.empty() ? engine::row_major_strides(shape) : strides, type,
                  Place::nowhere);
}

GraphValue OperationGraph::scalar(float value) {
  bindings_.scalars[last_uid_ + 1] = std::bit_cast<uint32_t>(value);
  return describe({1, 1, 1, 1}, {1, 1, 1, 1}, CUDNN_DATA_FLOAT, Place::host);
}

GraphValue OperationGraph::scalar(int32_t value) {
  bindings_.scalars[last_uid_ + 1] = std::bit_cast<uint32_t>(value);
  return describe({1, 1, 1, 1}, {1, 1, 1, 1}, CUDNN_DATA_INT32, Place::host);
}

GraphValue OperationGraph::add_pointwise(Descriptor function, const std::vector<Value>& inputs,
                                         const Value& result) {
  constexpr std::array roles{CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                             CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                             CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  for (size_t i = 0; i < inputs.size(); ++i) {
    operation.set(roles.at(i), inputs[i].descriptor);
  }
  operations_.push_back(operation
                            .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
                                 function.finalize("describing a function"))
                            .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result.descriptor)
                            .finalize("applying a function"));
  return result;
}

GraphValue OperationGraph::apply(cudnnPointwiseMode_t mode, const std::vector<Value>& inputs,
                                 const Value& result) {
  const bool is_real = result.type != CUDNN_DATA_INT32 && result.type != CUDNN_DATA_BOOLEAN;
  return add_pointwise(function_of(mode, is_real ? CUDNN_DATA_FLOAT : result.type), inputs, result);
}

GraphValue OperationGraph::apply(cudnnPointwiseMode_t mode, const std::vector<Value>& inputs) {
  const bool is_integer = inputs[0].type == CUDNN_DATA_INT32;
  return apply(mode, inputs,
               intermediate(inputs[0].shape, is_integer ? CUDNN_DATA_INT32 : CUDNN_DATA_FLOAT));
}

GraphValue OperationGraph::indices(const Value& x, int64_t axis) {
  return add_pointwise(
      function_of(CUDNN_POINTWISE_GEN_INDEX, CUDNN_DATA_FLOAT).set(CUDNN_ATTR_POINTWISE_AXIS, axis),
      {x}, intermediate(x.shape, CUDNN_DATA_INT32));
}

GraphValue OperationGraph::matmul(const Value& a, const Value& b, const Value& result) {
  operations_.push_back(Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.descriptor)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.descriptor)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, result.descriptor)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_DESC,
                                 Descriptor(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                                     .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT)
                                     .finalize("describing a product's arithmetic"))
                            .finalize("describing a product"));
  return result;
}

GraphValue OperationGraph::reduce(cudnnReduceTensorOp_t operation, const Value& x,
                                  const Value& result) {
  operations_.push_back(Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
                            .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.descriptor)
                            .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result.descriptor)
                            .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC,
                                 Descriptor(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                                     .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT)
                                     .set(CUDNN_ATTR_REDUCTION_OPERATOR, operation)
                                     .finalize("describing a reduction's arithmetic"))
                            .finalize("describing a reduction"));
  return result;
}

// cuDNN's reshape gives another view of the same elements.
GraphValue OperationGraph::transposed(const Value& x, cudnnDataType_t type) {
  const auto exchanged = [](const pb::Shape& axes) {
    return pb::Shape{axes[0], axes[1], axes[3], axes[2]};
  };
  Value result = intermediate(exchanged(x.shape), type, exchanged(x.strides));
  operations_.push_back(Descriptor(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
                            .set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.descriptor)
                            .set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, result.descriptor)
                            .finalize("describing a transposition"));
  return result;
}

Descriptor OperationGraph::finish(cudnnHandle_t handle) const {
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle)
      .finalize("building an operation graph");
}

}  // namespace gpu::cudnn
