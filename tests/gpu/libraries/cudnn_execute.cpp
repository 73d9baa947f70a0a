// Computes an operation graph from its recorded descriptors alone, with plain loops.
#include "tests/gpu/libraries/cudnn_execute.hpp"

#include <algorithm>
#include <cmath>

#include "tests/gpu/libraries/cudnn_operations.hpp"
#include "tests/gpu/libraries/elements.hpp"

namespace doubles {
namespace {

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
    default: return {.result = result_role(operation)};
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

// cuDNN reads it during the call, and not when the work runs.
double scalar_at(const void* address, PbType type) {
  require(!emulator::is_device_memory(address, 1),
          "a tensor that is passed by value is on the GPU");
  return type == pb::int32 ? static_cast<double>(*static_cast<const int32_t*>(address))
                           : load(address, type, 0);
}

// The engines for attention read rows in units of 16 bytes, and do not all check this.
void check_product(const Record& operation) {
  for (const auto& [role, parts] : operation.parts) {
    if (parts.at(0)->type != CUDNN_BACKEND_TENSOR_DESCRIPTOR) {
      continue;
    }
    const Operand matrices(*parts.at(0));
    for (const int64_t stride : matrices.strides) {
      require(matrices.is_virtual || stride == 1 ||
                  (stride > 0 && stride * pb::size_of(matrices.type) % 16 == 0),
              "the rows of tensor " + std::to_string(matrices.uid) + " are misaligned");
    }
  }
}

class Execution {
 public:
  Execution(std::map<int64_t, void*> addresses, std::map<int64_t, Values> scalars,
            bool uses_tensor_cores)
      : addresses_(std::move(addresses)),
        uses_tensor_cores_(uses_tensor_cores),
        virtuals_(std::move(scalars)) {}

  void run(const Record& operation) {
    const Operand result(operation.part(roles_of(operation).result));
    Values values = is_convolution(operation)
                        ? convolve(operation)
                        : compute(operation, [&](const Operand& operand) { return read(operand); });
    if (result.is_virtual) {
      for (double& value : values) {
        value = rounded(value, result.type);
      }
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
    if (operand.is_virtual || operand.is_by_value) {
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
  std::map<int64_t, Values> scalars;
  for (const auto& operation : operations) {
    if (is_convolution(*operation)) {
      check_convolution(*operation);
    } else if (operation->type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
      check_product(*operation);
    }
    for (const auto& [role, parts] : operation->parts) {
      const Record& tensor = *parts.at(0);
      if (tensor.type != CUDNN_BACKEND_TENSOR_DESCRIPTOR) {
        continue;
      }
      const Operand operand(tensor);
      const std::string name = "tensor " + std::to_string(operand.uid);
      const auto [known, is_new] = tensors.emplace(operand.uid, &tensor);
      require(known->second == &tensor, "two tensors share a UID");
      require(operand.is_virtual != addresses.contains(operand.uid), name + " is wrongly bound");
      if (operand.is_by_value) {
        scalars[operand.uid] = {scalar_at(addresses[operand.uid], operand.type)};
      } else if (!operand.is_virtual && is_new) {
        regions.push_back({name, addresses[operand.uid], operand.span_bytes(),
                           tensor.value<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
                           role == roles_of(*operation).result});
      }
    }
  }
  require(regions.size() + scalars.size() == addresses.size() + 1,
          "a UID is bound that the graph lacks");
  check_regions(regions);

  return [=] {
    // A real engine leaves anything in its workspace; these bytes are NaN in every type.
    std::fill_n(static_cast<uint8_t*>(workspace), plan->workspace_bytes, 0xff);
    Execution execution(addresses, scalars, plan->uses_tensor_cores);
    for (const auto& operation : operations) {
      execution.run(*operation);
    }
  };
}

}  // namespace doubles
