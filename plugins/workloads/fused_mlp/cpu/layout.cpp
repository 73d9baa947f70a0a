#include "layout.hpp"

#include <algorithm>
#include <utility>

namespace mlp::cpu {
namespace {

int64_t whole_lines(int64_t floats) {
  return (floats + line_floats - 1) / line_floats * line_floats;
}

int64_t take(int64_t& used, int64_t floats) {
  return std::exchange(used, used + whole_lines(floats));
}

}  // namespace

Layout::Layout(const Architecture& architecture)
    : network(architecture),
      stride(network.width + line_floats),
      feature_stride(whole_lines(network.encoding.count()) + line_floats) {
  const Encoding& encoding = network.encoding;
  if (encoding.kind == EncodingKind::oneblob) {
    window = encoding.quartic ? quartic_window : std::min(tanh_window, encoding.bins);
  }
  for (int i = 0; i < network.matrices(); ++i) {
    const bool is_output = i == network.hidden_layers;
    // The first matrix is gone through backwards only to reach a table.
    const int64_t backward_stride = i > 0 ? stride : (encoding.levels > 0 ? feature_stride : 0);
    forward.push_back(take(shared_floats, is_output ? 0 : network.columns(i) * stride));
    backward.push_back(take(shared_floats, network.rows(i) * backward_stride));
    gradient.push_back(
        take(task_floats, (is_output ? network.outputs : network.columns(i)) * stride));
  }
  table_gradient = take(task_floats, encoding.table_size());
  sum_floats = task_floats;

  for (int i = 0; i < network.hidden_layers; ++i) {
    activations.push_back(take(task_floats, tile_samples * stride));
  }
  for (int64_t& delta : deltas) {
    delta = take(task_floats, tile_samples * stride);
  }
  output_deltas = take(task_floats, int64_t{tile_samples} * network.outputs);
  const int64_t masses = int64_t{encoding.dimensions} * window;
  const int64_t corners = encoding.levels * int64_t{sizeof(Corners<float>) / sizeof(float)};
  features = take(task_floats, tile_samples * (window > 0 ? masses : feature_stride));
  places = take(task_floats, tile_samples * (masses + corners));
}

}  // namespace mlp::cpu
