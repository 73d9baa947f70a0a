#include "plugins/backends/runtime/stored_weights.hpp"

#include <format>

#include "plugins/backends/runtime/quantizer.hpp"
#include "plugins/backends/runtime/transfer.hpp"

namespace engine {
namespace {

// Calls body(first column, those columns as a matrix of their own, where their bytes start).
template <class Body>
void for_each_piece(const StoredMatrix& matrix, int64_t panels, const Body& body) {
  const int64_t columns = panels * StoredMatrix::panel_columns;
  for (int64_t first = 0; first < matrix.columns; first += columns) {
    body(first,
         StoredMatrix{matrix.format, std::min(columns, matrix.columns - first), matrix.depth},
         first / StoredMatrix::panel_columns * matrix.panel_bytes());
  }
}

}  // namespace

void StoredWeights::write(const Weight& weight, const Tensor& master, const Frame& frame) {
  constexpr int64_t width = StoredMatrix::panel_columns;
  const StoredMatrix matrix = weight.matrix();
  const ColumnSource source = columns_of(weight);
  const int64_t panels =
      std::max<int64_t>(transfer_piece / width / matrix.depth, frame.context.thread_count);
  std::vector<float> given;
  std::vector<uint8_t> bytes;
  for_each_piece(matrix, panels, [&](int64_t first, const StoredMatrix& piece, int64_t start) {
    given.resize(piece.columns * piece.depth);
    bytes.resize(piece.bytes());
    source(first, piece.columns, given.data());
    pb::parallel_for(frame.context, piece.panels(), [&](int64_t i, int32_t /*thread*/) {
      quantize_panel({piece.format, std::min(width, piece.columns - i * width), piece.depth},
                     &given[i * width * piece.depth], &bytes[i * piece.panel_bytes()]);
    });
    device_.copy_in(frame.at<uint8_t>(master) + start, bytes.data(), bytes.size());
  });
  written_[weight.name] = {master, digest_of(master, device_, frame)};
}

void StoredWeights::read(const Weight& weight, const Tensor& master, const Frame& frame,
                         float* values) const {
  const StoredMatrix matrix = weight.matrix();
  std::vector<uint8_t> bytes(matrix.panel_bytes());
  std::vector<float> column(matrix.depth);
  for_each_piece(matrix, 1, [&](int64_t first, const StoredMatrix& panel, int64_t start) {
    device_.copy_out(bytes.data(), frame.at<uint8_t>(master) + start, bytes.size());
    for (int64_t i = first; i < first + panel.columns; ++i) {
      panel.read_column(bytes.data(), i - first, column.data());
      for (int64_t step = 0; step < matrix.depth; ++step) {
        values[weight.depth_first ? step * matrix.columns + i : i * matrix.depth + step] =
            column[step];
      }
    }
  });
}

void StoredWeights::check(const Frame& frame) const {
  for (const auto& [name, written] : written_) {
    if (digest_of(written.master, device_, frame) != written.digest) {
      throw pb::Error("the stored weight '" + name + "' has changed since it was loaded", PB_WRONG);
    }
  }
}

void report_storage(const std::vector<Weight>& weights, const Formats& formats,
                    const pb::Report& report) {
  double count = 0;
  double bits = 0;
  std::map<WeightFormat, double> counts;
  for (const Weight& weight : weights) {
    const auto own = static_cast<double>(pb::element_count(weight.shape));
    count += own;
    bits += 8 * (weight.is_stored() ? static_cast<double>(weight.matrix().bytes()) : 4 * own);
    counts[weight.storage] += own;
  }
  if (counts.empty() || counts.begin()->first == WeightFormat::fp32) {
    return;
  }
  std::string shares;
  for (const auto& [format, own] : counts) {
    shares +=
        std::format("{}{:.3g}% {}", shares.empty() ? "" : ", ", 100 * own / count, name_of(format));
  }
  const bool rounds =
      formats.rounds_activations && StoredMatrix{counts.begin()->first}.is_integer();
  report.metric("bits_per_weight", bits / count);
  report.property("weight_storage", shares);
  report.property("activations", rounds ? "rounded to int8" : "not rounded");
}

}  // namespace engine
