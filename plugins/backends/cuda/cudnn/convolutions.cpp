#include "plugins/backends/cuda/cudnn/convolutions.hpp"

#include "plugins/backends/cuda/cudnn/candidates.hpp"
#include "plugins/backends/cuda/cudnn/descriptor.hpp"
#include "plugins/backends/cuda/runtime.hpp"

namespace gpu {

struct Convolutions::State {
  cudaStream_t stream;
  Owned<cudnnHandle_t, cudnnDestroy> owned;

  // Made on demand, so that a model with no convolution spends no time or memory on cuDNN.
  cudnnHandle_t handle() {
    if (!owned) {
      cudnnHandle_t made = nullptr;
      cudnn::check(cudnnCreate(&made), "starting");
      Owned<cudnnHandle_t, cudnnDestroy> fresh(made);
      cudnn::check(cudnnSetStream(made, stream), "setting the stream");
      owned = std::move(fresh);
    }
    return owned.get();
  }
};

Convolutions::Convolutions(cudaStream_t stream) : state_(std::make_unique<State>(stream)) {}

Convolutions::~Convolutions() = default;

std::string Convolutions::version() {
  const size_t number = cudnnGetVersion();
  return std::to_string(number / 10000) + "." + std::to_string(number / 100 % 100) + "." +
         std::to_string(number % 100);
}

engine::Candidates Convolutions::candidates(const engine::ConvForward& op,
                                            const engine::Settings& settings) {
  return cudnn::candidates_for(state_->handle(), cudnn::problem_of(op), settings);
}

engine::Candidates Convolutions::candidates(const engine::ConvBackwardData& op,
                                            const engine::Settings& settings) {
  return cudnn::candidates_for(state_->handle(), cudnn::problem_of(op), settings);
}

engine::Candidates Convolutions::candidates(const engine::ConvBackwardWeights& op,
                                            const engine::Settings& settings) {
  return cudnn::candidates_for(state_->handle(), cudnn::problem_of(op), settings);
}

}  // namespace gpu
