// Writes a whole model, with an engine of its own, as a class; abi/model.h says what each part must
// do. Most models are networks instead: see network.hpp.
//
//   class Mine {
//    public:
//     explicit Mine(const PbModelRequest&);
//     pb::ModelInfo info() const;
//     void prepare();
//     void step(const PbStep&);
//     // Optional:
//     void read(int32_t what, int64_t index, float* values);
//     void write(int64_t index, const float* values);
//     void report(const pb::Report&);
//     void verify(const PbStep&, const pb::Report&);
//   };
//
// It has no evaluator unless it asks for one, as in `.offers(pb::evaluator<pb::Accuracy>())`.
#pragma once

#include <plugbench/abi/model.h>

#include <plugbench/dataset.hpp>
#include <plugbench/detail/detect.hpp>
#include <plugbench/detail/published.hpp>
#include <plugbench/growable.hpp>
#include <plugbench/plugin.hpp>
#include <plugbench/report.hpp>

namespace pb {

struct TensorInfo {
  std::string name;
  Shape shape;
  uint64_t flags = 0;  // PB_TENSOR_*
};

struct KernelInfo {
  std::string layer;
  std::string pass;
  std::string implementation;
  double flops = 0;
  double bytes = 0;
  double executed_flops = 0;
};

struct ModelInfo {
  int64_t parameters = 0;
  int64_t forward_macs = 0;
  uint64_t memory_bytes = 0;
  std::vector<TensorInfo> weights;
  std::vector<TensorInfo> outputs;
  std::vector<KernelInfo> kernels;
  int64_t sample_tokens = 0;
  int64_t new_tokens = 0;
};

inline ModelInfo unpack(const PbModelInfo& raw) {
  const auto tensors = [](const PbTensorInfo* const* items, int64_t count) {
    std::vector<TensorInfo> result;
    result.reserve(static_cast<size_t>(count));
    for (int64_t i = 0; i < count; ++i) {
      result.push_back({items[i]->name, Shape(items[i]->shape, items[i]->shape + items[i]->rank),
                        items[i]->flags});
    }
    return result;
  };
  ModelInfo info{raw.parameters,
                 raw.forward_macs,
                 raw.memory_bytes,
                 tensors(raw.weights, raw.weight_count),
                 tensors(raw.outputs, raw.output_count),
                 {},
                 copy_of(&raw).sample_tokens,
                 copy_of(&raw).new_tokens};
  for (int64_t i = 0; i < raw.kernel_count; ++i) {
    const PbKernelInfo kernel = copy_of(raw.kernels[i]);
    info.kernels.push_back({kernel.layer, kernel.pass, kernel.implementation, kernel.flops,
                            kernel.bytes, kernel.executed_flops});
  }
  return info;
}

// A ModelInfo in the form that crosses the ABI.
class PackedModelInfo {
 public:
  explicit PackedModelInfo(const ModelInfo& info) {
    publish(info.weights, weights_);
    publish(info.outputs, outputs_);
    for (const KernelInfo& kernel : info.kernels) {
      kernels_.add({PB_KERNEL_INFO_SIZE, kernels_.keep(kernel.layer), kernels_.keep(kernel.pass),
                    kernels_.keep(kernel.implementation), kernel.flops, kernel.bytes,
                    kernel.executed_flops});
    }
    raw_ = {PB_MODEL_INFO_SIZE, info.parameters,  info.forward_macs,  info.memory_bytes,
            weights_.count(),   weights_.items(), outputs_.count(),   outputs_.items(),
            kernels_.count(),   kernels_.items(), info.sample_tokens, info.new_tokens};
  }
  [[nodiscard]] const PbModelInfo* get() const { return &raw_; }

 private:
  static void publish(const std::vector<TensorInfo>& tensors, detail::Published<PbTensorInfo>& to) {
    for (const TensorInfo& tensor : tensors) {
      to.add({PB_TENSOR_INFO_SIZE, to.keep(tensor.name), static_cast<int64_t>(tensor.shape.size()),
              to.keep(tensor.shape), tensor.flags});
    }
  }

  detail::Published<PbTensorInfo> weights_;
  detail::Published<PbTensorInfo> outputs_;
  detail::Published<PbKernelInfo> kernels_;
  PbModelInfo raw_{};
};

namespace detail {

template <class T>
using ReadMember = decltype(std::declval<T&>().read(int32_t{}, int64_t{}, std::declval<float*>()));
template <class T>
using WriteMember = decltype(std::declval<T&>().write(int64_t{}, std::declval<const float*>()));

}  // namespace detail

// The object behind a model's `void*`, and the table that drives it.
template <class T>
class ModelAdapter {
 public:
  template <class... Arguments>
  explicit ModelAdapter(const PbModelRequest& request, Arguments&&... arguments)
      : model_(request, std::forward<Arguments>(arguments)...), info_(model_.info()) {}

  static PbModelInterface table() {
    PbModelInterface result{};
    result.size = PB_MODEL_INTERFACE_SIZE;
    if constexpr (std::is_constructible_v<T, const PbModelRequest&>) {
      result.create = [](const PbModelRequest* request, void** self, const PbError* error) {
        return guard(error, [&] { *self = new ModelAdapter(*request); });
      };
    }
    result.destroy = [](void* self) { delete static_cast<ModelAdapter*>(self); };
    result.info = [](void* self) { return static_cast<ModelAdapter*>(self)->info_.get(); };
    result.prepare = [](void* self, const PbError* error) {
      return guard(error, [&] { of(self).prepare(); });
    };
    result.step = [](void* self, const PbStep* step, const PbError* error) {
      return guard(error, [&] { of(self).step(*step); });
    };
    if constexpr (detail::has<detail::ReadMember, T>) {
      result.read = [](void* self, int32_t what, int64_t index, float* values,
                       const PbError* error) {
        return guard(error, [&] { of(self).read(what, index, values); });
      };
    }
    if constexpr (detail::has<detail::WriteMember, T>) {
      result.write = [](void* self, int64_t index, const float* values, const PbError* error) {
        return guard(error, [&] { of(self).write(index, values); });
      };
    }
    if constexpr (detail::has<detail::ReportMember, T>) {
      result.report = [](void* self, const PbReport* report, const PbError* error) {
        return guard(error, [&] { of(self).report(Report(report)); });
      };
    }
    if constexpr (detail::has<detail::VerifyMember, T>) {
      result.verify = [](void* self, const PbStep* step, const PbReport* report,
                         const PbError* error) {
        return guard(error, [&] { of(self).verify(*step, Report(report)); });
      };
    }
    return result;
  }

  static T& of(void* self) { return static_cast<ModelAdapter*>(self)->model_; }

 private:
  T model_;
  PackedModelInfo info_;
};

template <class T>
Component model(const char* name, const char* summary) {
  static_assert(std::is_constructible_v<T, const PbModelRequest&>,
                "a model needs a public constructor that takes a const PbModelRequest&");
  static const PbModelInterface table = ModelAdapter<T>::table();
  return Component(PB_KIND_MODEL, name, summary).offers({PB_MODEL_ID, &table});
}

}  // namespace pb
