// cuDNN's heuristics take most of the op table's time, and the table asks them about the same few
// convolutions again and again. So here the back end's own function answers each question once.
// It may keep only the first few engines, so that a large model tunes quickly.
#include <cstdlib>
#include <map>
#include <sstream>

#include "plugins/backends/cuda/cudnn/engines.hpp"
#include "tests/gpu/libraries/cudnn_double.hpp"

namespace gpu::cudnn {

// The build gives the original this name.
decltype(likely_engines) ask_for_likely_engines;

std::vector<Engine> likely_engines(cudnnHandle_t handle, const Problem& problem,
                                   const engine::Settings& settings) {
  const char* most = std::getenv(doubles::most_engines_variable);
  std::ostringstream key;
  key << (most != nullptr) << settings.precision << ' ' << settings.fast_algorithms
      << static_cast<int>(problem.pass) << ' ' << problem.alignment_bytes << ' '
      << static_cast<int>(problem.activation.kind) << ' ' << problem.activation.parameter
      << pb::to_string(problem.window.stride) << pb::to_string(problem.window.before)
      << pb::to_string(problem.window.after) << pb::to_string(problem.window.dilation);
  for (const engine::Tensor& tensor : {problem.x, problem.w, problem.y, problem.bias}) {
    if (tensor) {
      key << pb::to_string(tensor.shape) << pb::to_string(tensor.type) << ' '
          << static_cast<int>(tensor.layout);
    }
  }
  // Never destroyed, since cuDNN may be gone by then.
  static auto& answers = *new std::map<std::string, std::vector<Engine>>;
  if (!answers.contains(key.str())) {
    answers.emplace(key.str(), ask_for_likely_engines(handle, problem, settings));
  }
  const std::vector<Engine>& all = answers.at(key.str());
  const ptrdiff_t count = most != nullptr ? std::stol(most) : std::ssize(all);
  return {all.begin(), all.begin() + std::min(count, std::ssize(all))};
}

}  // namespace gpu::cudnn
