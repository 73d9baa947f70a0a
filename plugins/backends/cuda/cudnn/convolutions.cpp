#include "plugins/backends/cuda/cudnn/convolutions.hpp"

#include "plugins/backends/cuda/cudnn/candidates.hpp"
#include "plugins/backends/cuda/cudnn/handle.hpp"

namespace gpu {

struct Convolutions::State {
  explicit State(cudaStream_t stream) : handle(stream) {}

  cudnn::LazyHandle handle;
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
  return cudnn::candidates_for(state_->handle.get(), cudnn::problem_of(op), settings);
}

engine::Candidates Convolutions::candidates(const engine::ConvBackwardData& op,
                                            const engine::Settings& settings) {
  return cudnn::candidates_for(state_->handle.get(), cudnn::problem_of(op), settings);
}

engine::Candidates Convolutions::candidates(const engine::ConvBackwardWeights& op,
                                            const engine::Settings& settings) {
  return cudnn::candidates_for(state_->handle.get(), cudnn::problem_of(op), settings);
}

}  // namespace gpu
