#include "plugins/backends/cuda/cudnn/problem.hpp"

#include <algorithm>
#include <numeric>

namespace gpu::cudnn {
namespace {

using engine::Tensor;

// Tensor cores read channels in pieces of this size.
constexpr int64_t channel_bytes = 16;

// An axis of length 1 lets a tensor be in both layouts, and cuDNN tells them apart by the stride of
// that axis. So all must name the same one.
engine::Layout shared_layout(const Problem& problem) {
  for (const engine::Layout layout : {problem.w.layout, problem.x.layout, problem.y.layout}) {
    if (layout != engine::Layout::strided && problem.x.is_in(layout) && problem.w.is_in(layout) &&
        problem.y.is_in(layout)) {
      return layout;
    }
  }
  throw pb::Error("the operands of a convolution differ in layout");
}

Problem normalized(Problem problem) {
  const engine::Layout layout = shared_layout(problem);
  engine::Window& window = problem.window;
  const bool is_line = window.size.size() == 1;
  window.dilation.resize(window.size.size(), 1);
  for (Tensor* tensor : {&problem.x, &problem.w, &problem.y}) {
    tensor->layout = layout;
    if (is_line) {
      tensor->shape.insert(tensor->shape.begin() + 2, 1);
    }
  }
  if (is_line) {
    window = {{1, window.size[0]},  {1, window.stride[0]},   {0, window.before[0]},
              {0, window.after[0]}, {1, window.dilation[0]}, window.groups};
  }
  problem.bias.layout = layout;
  problem.bias.shape.assign(problem.y.shape.size(), 1);
  problem.bias.shape[1] = problem.y.shape[1];
  return problem;
}

// Off the tensor cores, only cuDNN's slowest engine takes padding that differs at the two ends, and
// few take more padding than window.
Form with_even_padding(Form form) {
  engine::Window& window = form.problem.window;
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const int64_t reach = (window.size[axis] - 1) * window.dilation[axis];
    const int64_t kept = std::min({window.before[axis], window.after[axis], reach});
    form.margin[axis] = window.before[axis] - kept;
    form.problem.x.shape[axis + 2] += window.before[axis] + window.after[axis] - 2 * kept;
    window.before[axis] = window.after[axis] = kept;
  }
  form.name = ", padded edges";
  return form;
}

Form with_whole_channels(Form form) {
  Problem& problem = form.problem;
  const int64_t multiple = channel_bytes / pb::size_of(problem.x.type);
  const auto round_up = [=](int64_t count) { return (count + multiple - 1) / multiple * multiple; };
  problem.x.shape[1] = problem.w.shape[1] = round_up(problem.x.shape[1]);
  problem.y.shape[1] = problem.w.shape[0] = problem.bias.shape[1] = round_up(problem.y.shape[1]);
  form.name = ", padded channels";
  return form;
}

}  // namespace

Problem problem_of(const engine::ConvForward& op) {
  return normalized({Pass::forward, op.window, op.x, op.w, op.y, op.bias, op.activation});
}

Problem problem_of(const engine::ConvBackwardData& op) {
  return normalized({Pass::backward_data, op.window, op.dx, op.w, op.dy});
}

Problem problem_of(const engine::ConvBackwardWeights& op) {
  return normalized({Pass::backward_weights, op.window, op.x, op.dw, op.dy});
}

std::vector<Form> forms_of(const Problem& problem, bool tensor_cores) {
  Form plain{"", problem, pb::Shape(problem.window.size.size())};
  plain.problem.w.type = problem.x.type;
  std::vector<Form> forms{plain};
  const Form even = with_even_padding(plain);
  if (even.problem.x.shape != problem.x.shape) {
    forms.push_back(even);
  }
  // From planes, cuDNN's engines for tensor cores make a padded copy of their own as they
  // transpose. Zeros at the end of the channels would shift the groups.
  const Form whole = with_whole_channels(even);
  if (tensor_cores && problem.window.groups == 1 &&
      problem.w.layout == engine::Layout::channels_last &&
      whole.problem.w.shape != problem.w.shape) {
    forms.push_back(whole);
  }
  return forms;
}

Form sliced(Form form, int64_t samples, int64_t step) {
  Problem& problem = form.problem;
  if (samples == problem.x.shape[0]) {
    return form;
  }
  for (Tensor* tensor : {&problem.x, &problem.y}) {
    const int64_t step_bytes = step * static_cast<int64_t>(sample_bytes(*tensor));
    problem.alignment_bytes = std::gcd(problem.alignment_bytes, step_bytes);
    tensor->shape[0] = samples;
  }
  form.name += ", " + std::to_string(samples) + " samples at a time";
  return form;
}

Form without_epilogue(Form form) {
  form.problem.bias = {};
  form.problem.activation = {};
  return form;
}

uint64_t sample_bytes(const Tensor& tensor) {
  return tensor.bytes() / static_cast<uint64_t>(tensor.shape[0]);
}

}  // namespace gpu::cudnn
