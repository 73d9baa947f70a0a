// A whole model on another engine: libtorch takes the steps, and the host feeds and times them.
#include <ATen/Parallel.h>
#include <torch/nn/utils/clip_grad.h>
#include <torch/version.h>

#include <plugbench/accuracy.hpp>

#include "optimizer.hpp"
#include "resnet.hpp"

namespace on_torch {
namespace {

// The places of the two fields that the model reads, among the dataset's.
struct Fields {
  explicit Fields(const PbDatasetInfo& data) : all(pb::unpack(data).fields) {
    const pb::Field& pictures = all[input];
    if (pictures.shape.size() != 3 ||
        (pictures.type != pb::float32 && pictures.type != pb::uint8)) {
      throw pb::Unsupported("it takes float32 or uint8 pictures of [C, H, W], but 'input' is " +
                            pb::to_string(pictures.type) + " of " + pb::to_string(pictures.shape));
    }
    if (all[target].classes == 0 || !all[target].shape.empty()) {
      throw pb::Unsupported("it needs one label for each sample in the field 'target'");
    }
  }

  [[nodiscard]] size_t find(const std::string& name) const {
    for (size_t i = 0; i < all.size(); ++i) {
      if (all[i].name == name) {
        return i;
      }
    }
    throw pb::Error("the dataset has no field '" + name + "'");
  }

  std::vector<pb::Field> all;
  size_t input = find("input");
  size_t target = find("target");
};

// Shares the host's memory, and copies nothing.
torch::Tensor view(const PbTensor& raw, torch::ScalarType type) {
  return torch::from_blob(raw.data, pb::Tensor(raw).shape(), type);
}

class Model {
 public:
  explicit Model(const PbModelRequest& request)
      : request_(pb::copy_of(&request)),
        fields_(*request.data),
        classes_(pb::Options(request.options).integer("classes")),
        network_(fields_.all[fields_.input].shape, classes_),
        layout_(request.layout == PB_LAYOUT_CHANNELS_FIRST ? torch::MemoryFormat::Contiguous
                                                           : torch::MemoryFormat::ChannelsLast) {
    if (request.context->device.type != PB_DEVICE_CPU) {
      throw pb::Unsupported("it runs libtorch on the CPU only; set 'device: cpu'");
    }
    if (request.context->precision != PB_PRECISION_FP32) {
      throw pb::Unsupported("it computes in fp32 only; set 'precision: fp32'");
    }
    if (request.optimizer_table != nullptr) {
      optimizer_.emplace(request.optimizer_name != nullptr ? request.optimizer_name : "",
                         pb::Options(request.optimizer_options));
    }
  }

  [[nodiscard]] pb::ModelInfo info() const {
    pb::ModelInfo result = network_.info();
    result.outputs = {{"output", {request_.batch_size, classes_}}};
    return result;
  }

  void prepare() {
    at::set_num_threads(request_.context->thread_count);
    torch::manual_seed(request_.context->seed);
    network_.allocate(layout_);
    for (const torch::Tensor& weight : network_.weights()) {
      if (weight.requires_grad()) {
        parameters_.push_back(weight);
      }
    }
    if (optimizer_) {
      optimizer_->attach(parameters_);
    }
  }

  void step(const PbStep& step) {
    const bool training = step.phase == PB_PHASE_TRAIN;
    const at::AutoGradMode gradients(training);
    const torch::Tensor logits = network_.forward(input_of(step), training);
    if (!training) {
      output_ = logits;
      return;
    }
    for (const torch::Tensor& parameter : parameters_) {
      parameter.mutable_grad().reset();
    }
    const torch::Tensor loss =
        torch::cross_entropy_loss(logits, view(step.fields[fields_.target], torch::kLong));
    loss.backward();
    *step.loss = loss.item<double>();
    if (request_.replicas != nullptr) {
      average_gradients(*request_.replicas);
    }
    if (request_.clip_norm > 0) {
      torch::nn::utils::clip_grad_norm_(parameters_, request_.clip_norm);
    }
    if (optimizer_) {
      optimizer_->step(step.learning_rate_factor);
    }
  }

  void read(int32_t what, int64_t index, float* values) const {
    const torch::NoGradGuard no_gradients;
    const torch::Tensor source = tensor(what, static_cast<size_t>(index));
    torch::from_blob(values, source.sizes(), torch::kFloat).copy_(source);
  }

  void write(int64_t index, const float* values) {
    const torch::NoGradGuard no_gradients;
    const torch::Tensor weight = tensor(PB_READ_WEIGHT, static_cast<size_t>(index));
    weight.copy_(torch::from_blob(const_cast<float*>(values), weight.sizes(), torch::kFloat));
  }

  void report(const pb::Report& report) const {
    report.property("libtorch", TORCH_VERSION);
    if (output_.defined() && !output_.isfinite().all().item<bool>()) {
      throw pb::Error("its output is not finite", PB_DIVERGED);
    }
  }

 private:
  [[nodiscard]] torch::Tensor input_of(const PbStep& step) const {
    const pb::Field& field = fields_.all[fields_.input];
    const auto type = field.type == pb::uint8 ? torch::kByte : torch::kFloat;
    const torch::Tensor x = view(step.fields[fields_.input], type).to(torch::kFloat);
    return (field.scale == 1 ? x : x * field.scale).contiguous(layout_);
  }

  // A gradient has its weight's layout, which has no gaps and is the same on every replica.
  void average_gradients(const PbReplicas& replicas) const {
    for (const torch::Tensor& parameter : parameters_) {
      pb::call(replicas.begin_average, replicas.self, parameter.grad().data_ptr<float>(),
               parameter.numel());
    }
    for (size_t i = 0; i < parameters_.size(); ++i) {
      pb::call(replicas.end_average, replicas.self);
    }
  }

  [[nodiscard]] torch::Tensor tensor(int32_t what, size_t index) const {
    switch (what) {
      case PB_READ_WEIGHT: return network_.weights().at(index);
      case PB_READ_GRADIENT: return network_.weights().at(index).grad();
      case PB_READ_OUTPUT: return output_;
      default: throw pb::Unsupported("it cannot read tensors of kind " + std::to_string(what));
    }
  }

  PbModelRequest request_;
  Fields fields_;
  int64_t classes_;
  ResNet network_;
  torch::MemoryFormat layout_;
  std::optional<Optimizer> optimizer_;
  std::vector<torch::Tensor> parameters_;
  torch::Tensor output_;
};

}  // namespace
}  // namespace on_torch

PB_PLUGIN("torch_resnet18", "1.0",
          pb::model<on_torch::Model>("torch_resnet18", "ResNet-18, run by libtorch")
              .offers(pb::evaluator<pb::Accuracy>())
              .option(pb::integer("classes", "by default the dataset's").at_least(1))
              .usual_input({3, 224, 224}, 1000)
              .defaults("{batch_size: 32, optimizer: {type: sgd, learning_rate: 0.01, "
                        "momentum: 0.9}}"))
