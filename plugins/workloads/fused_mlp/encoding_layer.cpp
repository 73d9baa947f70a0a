#include "encoding_layer.hpp"

#include <plugbench/launch.hpp>

namespace mlp {
namespace {

// The type of the coordinates, and of the arithmetic, when features are stored as T.
template <class T>
using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T>
struct Encode {
  Encoding encoding;
  int64_t width;
  const Real<T>* points;
  const float* table;
  T* features;

  PB_HOST_DEVICE void operator()(int64_t i) const {
    features[i] = T(encoding.feature(points + i / width * encoding.dimensions,
                                     static_cast<int>(i % width), table));
  }
};

struct Clear {
  float* values;
  PB_HOST_DEVICE void operator()(int64_t i) const { values[i] = 0; }
};

// Adds one sample's gradient at one level to the table's.
template <class T>
struct Scatter {
  Encoding encoding;
  const Real<T>* points;
  const T* feature_gradients;
  float* table_gradient;

  PB_HOST_DEVICE void operator()(int64_t i) const {
    const Real<T>* point = points + i / encoding.levels * 2;
    const auto corners = corners_of(encoding.level[i % encoding.levels], point[0], point[1]);
    for (int f = 0; f < encoding.features; ++f) {
      const auto gradient = static_cast<Real<T>>(feature_gradients[i * encoding.features + f]);
      const auto add = [&](int k) {
        float* sum = table_gradient + int64_t{corners.entry[k]} * encoding.features + f;
#ifdef __CUDA_ARCH__
        atomicAdd(sum, static_cast<float>(corners.weight[k] * gradient));
#else
        *sum += static_cast<float>(corners.weight[k] * gradient);
#endif
      };
      add(0);
      add(1);
      add(2);
      add(3);
    }
  }
};

class EncodingLayer {
 public:
  static constexpr uint64_t flags = PB_LAYER_EXACT_FIELDS | PB_LAYER_FLAT_NAMES;

  explicit EncodingLayer(const Encoding& encoding) : encoding_(encoding) {}

  [[nodiscard]] pb::LayerPlan plan(const pb::LayerRequest& request) const {
    if ((pb::compiled_devices & PB_DEVICE_BIT(request.context->device.type)) == 0) {
      throw pb::Unsupported("fused_mlp was built without kernels for the GPU");
    }
    pb::LayerPlan result{"encoding", {request.inputs[0].shape[0], encoding_.count()}};
    if (encoding_.table_size() > 0) {
      result.parameters.push_back(table_parameter(encoding_));
    }
    return result;
  }

  void forward(const pb::Context& context, const pb::LayerCall& call) const {
    const pb::Tensor output(*call.output);
    const float* table =
        encoding_.table_size() > 0 ? pb::Tensor(call.parameters[0]).data<float>() : nullptr;
    with_type(output.type(), [&](auto value) {
      using T = decltype(value);
      pb::for_each_index(
          context, output.count(),
          Encode<T>{encoding_, encoding_.count(), pb::Tensor(call.inputs[0]).data<Real<T>>(), table,
                    output.data<T>()});
    });
  }

  // Called only for a table: the coordinates come from the dataset, and need no gradient.
  void backward(const pb::Context& context, const pb::LayerCall& call) const {
    const pb::Tensor gradient(*call.output_gradient);
    auto* table_gradient = pb::Tensor(call.parameter_gradients[0]).data<float>();
    pb::for_each_index(context, encoding_.table_size(), Clear{table_gradient});
    with_type(gradient.type(), [&](auto value) {
      using T = decltype(value);
      const Scatter<T> scatter{encoding_, pb::Tensor(call.inputs[0]).data<Real<T>>(),
                               gradient.data<T>(), table_gradient};
      const int64_t count = gradient.length(0) * encoding_.levels;
      if (context.device.type != PB_DEVICE_CPU) {
        pb::for_each_index(context, count, scatter);
        return;
      }
      // Levels share no entry, so a task for each needs no lock and adds in a fixed order.
      pb::parallel_for(context, encoding_.levels, [&](int64_t level, int32_t /*thread*/) {
        pb::vectorized([&] {
          for (int64_t i = level; i < count; i += encoding_.levels) {
            scatter(i);
          }
        });
      });
    });
  }

 private:
  template <class Body>
  static void with_type(PbType type, const Body& body) {
    pb::dispatch<float, double, pb::Bfloat16, pb::Float16>(type, body);
  }

  Encoding encoding_;
};

}  // namespace

pb::Node encode(pb::Graph& graph, pb::Node points, const Encoding& encoding) {
  return pb::add_layer(graph, EncodingLayer(encoding), {points}, "encoding");
}

}  // namespace mlp
