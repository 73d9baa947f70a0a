// The steps that read a weight from its source in fp32, a piece at a time, and never hold it.
#include "plugins/backends/ops/gather.hpp"
#include "plugins/backends/ops/matmul.hpp"
#include "plugins/backends/ops/views.hpp"
#include "plugins/backends/passes/lowering.hpp"

namespace engine {
namespace {

void stream_gather(Lowering& to, const Weight& weight) {
  const Tensor indices = to.dense(0, pb::int64);
  const Tensor y = to.result(0);
  const auto run = [=, &device = to.device, matrix = weight.matrix()](const Frame& frame) {
    const ColumnSource source = columns_of(weight);
    std::vector<int64_t> picked(indices.count());
    device.copy_out(picked.data(), frame.at(indices), indices.bytes());
    std::vector<float> rows(y.count());
    for (int64_t i = 0; i < std::ssize(picked); ++i) {
      source(checked_index(picked[i], matrix.columns), 1, &rows[i * matrix.depth]);
    }
    device.copy_in(frame.at(y), rows.data(), y.bytes());
  };
  to.emit_kernel({"streamed rows", run}, {indices, y}, 0, {});
}

void stream_product(Lowering& to, const Weight& weight) {
  constexpr int64_t piece_elements = 1 << 19;
  constexpr int64_t aligned_columns = alignment_bytes / sizeof(float);
  const auto [format, columns, depth] = weight.matrix();
  const PbType type = to.formats.compute;
  const Tensor given = to.dense(0, type);
  const int64_t rows = given.count() / depth;
  const Tensor bias = to.dense(1, type);
  const Tensor y = to.result(0);
  // One that lies depth first is read whole for any of its columns.
  const int64_t piece = weight.depth_first
                            ? columns
                            : (piece_elements / depth / aligned_columns + 1) * aligned_columns;
  for (int64_t first = 0; first < columns; first += piece) {
    const int64_t count = std::min(piece, columns - first);
    const Tensor w = to.tensors.buffers.add(Storage::arena, {count, depth}, pb::float32);
    const auto load = [=, &device = to.device, source = weight.source,
                       start = first * depth](const Frame& frame) {
      std::vector<float> values(w.count());
      source(start, w.count(), values.data());
      device.copy_in(frame.at(w), values.data(), w.bytes());
    };
    to.emit_kernel({"streamed columns", load}, {w}, 0, {});
    const Tensor part = to.tensors.buffers.add(Storage::arena, {rows, count}, type);
    to.emit(Matmul{given.reshaped({rows, depth}),
                   w.viewed({depth, count}, weight.depth_first ? Shape{count, 1} : Shape{1, depth}),
                   bias ? bias.viewed({count}, {1}, first) : bias, part}
                .call());
    to.emit(Convert{1, part, y.viewed({rows, count}, {columns, 1}, first)}.call());
  }
}

}  // namespace

void lower_streamed(Lowering& lowering, const Weight& weight) {
  (lowering.node().is("streamed_gather") ? stream_gather : stream_product)(lowering, weight);
}

}  // namespace engine
