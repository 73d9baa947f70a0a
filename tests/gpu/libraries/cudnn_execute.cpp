// Computes an operation graph from its recorded descriptors alone, with plain loops.
#include "tests/gpu/libraries/cudnn_execute.hpp"

#include <algorithm>
#include <cmath>

#include "tests/gpu/libraries/elements.hpp"

namespace doubles {
namespace {

using pb::Shape;
using Values = std::vector<double>;  // row-major, in the order of the dimensions

struct Operand {
  explicit Operand(const Record& tensor)
      : uid(tensor.value<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
        dimensions(tensor.list<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        strides(tensor.list<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)),
        is_virtual(tensor.values.contains(CUDNN_ATTR_TENSOR_IS_VIRTUAL) &&
                   tensor.value<uint8_t>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0),
        type(std::map<cudnnDataType_t, PbType>{{CUDNN_DATA_FLOAT, pb::float32},
                                               {CUDNN_DATA_HALF, pb::float16},
                                               {CUDNN_DATA_BFLOAT16, pb::bfloat16}}
                 .at(tensor.value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE))) {}

  // Calls `visit` with the offset of each element, in row-major order.
  template <class Visit>
  void for_each_offset(const Visit& visit) const {
    const Shape channels = offsets(0, 2);
    const Shape within_channel = offsets(2, dimensions.size());
    for (const int64_t channel : channels) {
      for (const int64_t offset : within_channel) {
        visit(channel + offset);
      }
    }
  }

  // Of each index along these axes, in row-major order.
  [[nodiscard]] Shape offsets(size_t first_axis, size_t end_axis) const {
    Shape found{0};
    for (size_t axis = first_axis; axis < end_axis; ++axis) {
      Shape longer;
      for (const int64_t offset : found) {
        for (int64_t i = 0; i < dimensions.at(axis); ++i) {
          longer.push_back(offset + i * strides[axis]);
        }
      }
      found = std::move(longer);
    }
    return found;
  }

  [[nodiscard]] int64_t span_bytes() const {
    int64_t count = 1;
    for (size_t axis = 0; axis < dimensions.size(); ++axis) {
      count += (dimensions[axis] - 1) * strides[axis];
    }
    return count * pb::size_of(type);
  }

  int64_t uid;
  Shape dimensions;
  Shape strides;
  bool is_virtual;
  PbType type;
};

struct Roles {
  Record::Attribute alpha, beta, window, x, w, y, result;
};

Roles roles_of(const Record& operation) {
  switch (operation.type) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      return {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y};
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      return {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX};
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      return {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW};
    default: return {.result = CUDNN_ATTR_OPERATION_POINTWISE_YDESC};
  }
}

// The places in one channel of x, w and y that meet in a product.
struct Tap {
  int64_t x, w, y;
};

std::vector<Tap> taps_of(const Record& window, const Shape& x, const Shape& w, const Shape& y) {
  const Shape before = window.list<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  const Shape stride = window.list<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  const Shape dilation = window.list<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  const bool flips =
      window.value<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION;
  std::vector<Tap> taps{{0, 0, 0}};
  for (size_t axis = 2; axis < x.size(); ++axis) {
    std::vector<Tap> longer;
    for (const Tap& tap : taps) {
      for (int64_t out = 0; out < y[axis]; ++out) {
        for (int64_t at = 0; at < w[axis]; ++at) {
          const int64_t in = out * stride[axis - 2] - before[axis - 2] +
                             (flips ? w[axis] - 1 - at : at) * dilation[axis - 2];
          if (in >= 0 && in < x[axis]) {
            longer.push_back({tap.x * x[axis] + in, tap.w * w[axis] + at, tap.y * y[axis] + out});
          }
        }
      }
    }
    taps = std::move(longer);
  }
  return taps;
}

double apply(cudnnPointwiseMode_t mode, double x, double b) {
  switch (mode) {
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_RELU_FWD: return x < 0 ? 0 : x;
    case CUDNN_POINTWISE_ELU_FWD: return x < 0 ? std::expm1(x) : x;
    case CUDNN_POINTWISE_SIGMOID_FWD: return 1 / (1 + std::exp(-x));
    case CUDNN_POINTWISE_TANH_FWD: return std::tanh(x);
    default: throw std::invalid_argument("the double lacks this pointwise mode");
  }
}

class Execution {
 public:
  Execution(std::map<int64_t, void*> addresses, bool uses_tensor_cores)
      : addresses_(std::move(addresses)), uses_tensor_cores_(uses_tensor_cores) {}

  void run(const Record& operation) {
    const Operand result(operation.part(roles_of(operation).result));
    const Values values = operation.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR
                              ? pointwise(operation)
                              : convolve(operation);
    if (result.is_virtual) {
      virtuals_[result.uid] = values;
      return;
    }
    with_elements(addresses_.at(result.uid), result.type, [&]<class T>(T* elements) {
      auto next = values.begin();
      result.for_each_offset(
          [&](int64_t offset) { elements[offset] = T(static_cast<float>(*next++)); });
    });
  }

 private:
  [[nodiscard]] Values read(const Operand& operand, bool as_tf32 = false) const {
    if (operand.is_virtual) {
      return virtuals_.at(operand.uid);
    }
    Values values;
    values.reserve(pb::element_count(operand.dimensions));
    with_elements(addresses_.at(operand.uid), operand.type, [&](const auto* elements) {
      operand.for_each_offset([&](int64_t offset) {
        const auto value = static_cast<float>(elements[offset]);
        values.push_back(as_tf32 ? to_tf32(value) : value);
      });
    });
    return values;
  }

  [[nodiscard]] Values convolve(const Record& operation) const {
    const Roles roles = roles_of(operation);
    const auto shape_of = [&](auto role) { return Operand(operation.part(role)).dimensions; };
    const auto values_of = [&](auto role) {
      return role == roles.result ? Values(pb::element_count(shape_of(role)))
                                  : read(Operand(operation.part(role)), uses_tensor_cores_);
    };
    Values x = values_of(roles.x);
    Values w = values_of(roles.w);
    Values y = values_of(roles.y);
    const int64_t batch = shape_of(roles.x)[0];
    const int64_t inputs = shape_of(roles.x)[1];
    const int64_t outputs = shape_of(roles.y)[1];
    const std::vector<Tap> taps = taps_of(operation.part(roles.window), shape_of(roles.x),
                                          shape_of(roles.w), shape_of(roles.y));
    const int64_t group_inputs = shape_of(roles.w)[1];
    const int64_t group_outputs = outputs / (inputs / group_inputs);
    const int64_t x_channel = std::ssize(x) / batch / inputs;
    const int64_t w_channel = std::ssize(w) / outputs / group_inputs;
    const int64_t y_channel = std::ssize(y) / batch / outputs;
    const auto for_each_product = [&](const auto& add) {
      for (int64_t sample = 0; sample < batch; ++sample) {
        for (int64_t output = 0; output < outputs; ++output) {
          const int64_t first = output / group_outputs * group_inputs;
          for (int64_t input = 0; input < group_inputs; ++input) {
            double* xs = &x[(sample * inputs + first + input) * x_channel];
            double* ws = &w[(output * group_inputs + input) * w_channel];
            double* ys = &y[(sample * outputs + output) * y_channel];
            for (const Tap& tap : taps) {
              add(xs[tap.x], ws[tap.w], ys[tap.y]);
            }
          }
        }
      }
    };
    if (roles.result == roles.y) {
      for_each_product([](double in, double weight, double& out) { out += in * weight; });
      return y;
    }
    if (roles.result == roles.x) {
      for_each_product([](double& in, double weight, double out) { in += out * weight; });
      return x;
    }
    for_each_product([](double in, double& weight, double out) { weight += in * out; });
    return w;
  }

  [[nodiscard]] Values pointwise(const Record& operation) const {
    const Operand x(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC));
    Values values = read(x);
    Values others(values.size());
    if (operation.parts.contains(CUDNN_ATTR_OPERATION_POINTWISE_BDESC)) {
      Operand b(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
      for (size_t axis = 0; axis < b.dimensions.size(); ++axis) {
        b.strides[axis] = b.dimensions[axis] == 1 ? 0 : b.strides[axis];
      }
      b.dimensions = x.dimensions;
      others = read(b);
    }
    const auto mode = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                          .value<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
    std::ranges::transform(values, others, values.begin(),
                           [=](double value, double other) { return apply(mode, value, other); });
    return values;
  }

  std::map<int64_t, void*> addresses_;
  bool uses_tensor_cores_;
  std::map<int64_t, Values> virtuals_;
};

void check_convolution(const Record& operation) {
  const Roles roles = roles_of(operation);
  const Shape filter = Operand(operation.part(roles.w)).dimensions;
  const int64_t inputs = Operand(operation.part(roles.x)).dimensions[1];
  require(inputs % filter[1] == 0 && filter[0] % (inputs / filter[1]) == 0,
          "the filter's channels do not make whole groups");
  require(operation.value<float>(roles.alpha) == 1 && operation.value<float>(roles.beta) == 0,
          "the double takes only an alpha of 1 and a beta of 0, as floats");
}

}  // namespace

std::function<void()> work_of(const std::shared_ptr<const Record>& plan, const Record& pack) {
  const auto uids = pack.list<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto pointers = pack.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  std::map<int64_t, void*> addresses;
  for (size_t i = 0; i < uids.size(); ++i) {
    require(addresses.emplace(uids[i], pointers.at(i)).second, "a UID is bound twice");
  }
  void* workspace = pack.value<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  std::vector<Region> regions{{"the workspace", workspace, plan->workspace_bytes, 16, true}};

  const auto operations = plan->part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
                              .part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)
                              .parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  std::map<int64_t, const Record*> tensors;
  for (const auto& operation : operations) {
    if (operation->type != CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) {
      check_convolution(*operation);
    }
    for (const auto& [role, parts] : operation->parts) {
      const Record& tensor = *parts.at(0);
      if (tensor.type != CUDNN_BACKEND_TENSOR_DESCRIPTOR) {
        continue;
      }
      const Operand operand(tensor);
      const std::string name = "tensor " + std::to_string(operand.uid);
      require(tensors.emplace(operand.uid, &tensor).first->second == &tensor,
              "two tensors share a UID");
      require(operand.is_virtual != addresses.contains(operand.uid), name + " is wrongly bound");
      if (!operand.is_virtual) {
        regions.push_back({name, addresses[operand.uid], operand.span_bytes(),
                           tensor.value<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
                           role == roles_of(*operation).result});
      }
    }
  }
  require(regions.size() == addresses.size() + 1, "a UID is bound that the graph lacks");
  check_regions(regions);

  return [=] {
    // A real engine leaves anything in its workspace; these bytes are NaN in every type.
    std::fill_n(static_cast<uint8_t*>(workspace), plan->workspace_bytes, 0xff);
    Execution execution(addresses, plan->uses_tensor_cores);
    for (const auto& operation : operations) {
      execution.run(*operation);
    }
  };
}

}  // namespace doubles
