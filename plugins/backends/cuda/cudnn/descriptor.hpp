// The owner of a descriptor of cuDNN's graph API, and the check of cuDNN's statuses.
#pragma once

#include <cudnn_graph.h>

#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

namespace gpu::cudnn {

// Throws pb::Unsupported for the statuses of that kind, and pb::Error for the rest.
void check(cudnnStatus_t status, const char* what);

// The tag that cuDNN wants beside a value of this type.
template <class T>
constexpr cudnnBackendAttributeType_t tag_of() {
  if constexpr (std::is_same_v<T, int64_t>) {
    return CUDNN_TYPE_INT64;
  } else if constexpr (std::is_same_v<T, bool>) {
    return CUDNN_TYPE_BOOLEAN;
  } else if constexpr (std::is_same_v<T, float>) {
    return CUDNN_TYPE_FLOAT;
  } else if constexpr (std::is_same_v<T, void*>) {
    return CUDNN_TYPE_VOID_PTR;
  } else if constexpr (std::is_same_v<T, cudnnHandle_t>) {
    return CUDNN_TYPE_HANDLE;
  } else if constexpr (std::is_same_v<T, cudnnDataType_t>) {
    return CUDNN_TYPE_DATA_TYPE;
  } else if constexpr (std::is_same_v<T, cudnnConvolutionMode_t>) {
    return CUDNN_TYPE_CONVOLUTION_MODE;
  } else if constexpr (std::is_same_v<T, cudnnPointwiseMode_t>) {
    return CUDNN_TYPE_POINTWISE_MODE;
  } else if constexpr (std::is_same_v<T, cudnnReduceTensorOp_t>) {
    return CUDNN_TYPE_REDUCTION_OPERATOR_TYPE;
  } else if constexpr (std::is_same_v<T, cudnnNanPropagation_t>) {
    return CUDNN_TYPE_NAN_PROPOGATION;
  } else if constexpr (std::is_same_v<T, cudnnBackendHeurMode_t>) {
    return CUDNN_TYPE_HEUR_MODE;
  } else if constexpr (std::is_same_v<T, cudnnBackendKnobType_t>) {
    return CUDNN_TYPE_KNOB_TYPE;
  } else if constexpr (std::is_same_v<T, cudnnBackendNumericalNote_t>) {
    return CUDNN_TYPE_NUMERICAL_NOTE;
  } else {
    static_assert(std::is_same_v<T, cudnnBackendBehaviorNote_t>);
    return CUDNN_TYPE_BEHAVIOR_NOTE;
  }
}

// Copies share one descriptor. It keeps alive those that it was given or was read from, since cuDNN
// does not promise to copy them.
class Descriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  [[nodiscard]] cudnnBackendDescriptor_t raw() const;

  template <class T>
  Descriptor& set(Attribute name, const T& value) {
    return set(name, tag_of<T>(), 1, &value);
  }
  template <class T>
  Descriptor& set(Attribute name, const std::vector<T>& values) {
    return set(name, tag_of<T>(), std::ssize(values), values.data());
  }
  Descriptor& set(Attribute name, const Descriptor& part);
  Descriptor& set(Attribute name, const std::vector<Descriptor>& parts);
  Descriptor& finalize(const char* what);

  template <class T>
  [[nodiscard]] T value(Attribute name) const {
    return values<T>(name, 1).at(0);
  }
  template <class T>
  [[nodiscard]] std::vector<T> values(Attribute name, int64_t most) const {
    std::vector<T> found(static_cast<size_t>(most));
    found.resize(get(name, tag_of<T>(), most, found.data()));
    return found;
  }
  [[nodiscard]] int64_t count_parts(Attribute name) const;
  [[nodiscard]] std::vector<Descriptor> parts(Attribute name, cudnnBackendDescriptorType_t type,
                                              int64_t most) const;

 private:
  Descriptor& set(Attribute name, cudnnBackendAttributeType_t tag, int64_t count, const void* from);
  size_t get(Attribute name, cudnnBackendAttributeType_t tag, int64_t most, void* into) const;

  struct Node;
  std::shared_ptr<Node> node_;
};

}  // namespace gpu::cudnn
