// Average pooling. oneDNN's cannot count the padding and leave out the overhang, as PyTorch's does.
//
// Both passes are a weighted sum over a box of places in another tensor. A piece of work is one
// place, with a part of the run of values that is contiguous there: all channels, or in the planar
// layout one.
#include <algorithm>
#include <array>

#include "plugins/backends/cpu/kernels.hpp"

namespace cpu {
namespace {

constexpr int64_t lanes = 64;

template <class T, bool Forward>
void pool(const Frame& frame, const engine::Geometry& geometry, const Tensor& from,
          const Tensor& to) {
  const std::array axes{geometry.depth, geometry.height, geometry.width};
  const int64_t run = are_channels_last({from, to}) ? from.shape[1] : 1;
  const int64_t source_places = from.extent().positions;
  const T* source = frame.at<T>(from);
  T* target = frame.at<T>(to);
  const int64_t parts = (run + lanes - 1) / lanes;
  const auto one_piece = [&](int64_t piece) {
    const int64_t place = piece / parts;
    const int64_t lane = piece % parts * lanes;
    std::array<int64_t, 3> at{}, first{}, end{}, length{};
    int64_t plane = place;
    for (size_t i = 3; i-- > 0;) {
      const int64_t places = Forward ? axes[i].output : axes[i].input;
      at[i] = plane % places;
      plane /= places;
      first[i] = Forward ? axes[i].first(at[i]) : axes[i].first_reader(at[i]);
      end[i] = Forward ? axes[i].end(at[i]) : axes[i].end_reader(at[i]);
      length[i] = Forward ? axes[i].input : axes[i].output;
    }
    const int64_t count = std::min(lanes, run - lane);
    const auto share_of = [&](int64_t d, int64_t h, int64_t w) {
      return 1 / static_cast<float>(axes[0].divisor(d) * axes[1].divisor(h) * axes[2].divisor(w));
    };
    const float own_share = Forward ? share_of(at[0], at[1], at[2]) : 0;
    std::array<float, lanes> sums{};
    for (int64_t d = first[0]; d < end[0]; ++d) {
      for (int64_t h = first[1]; h < end[1]; ++h) {
        for (int64_t w = first[2]; w < end[2]; ++w) {
          const float share = Forward ? own_share : share_of(d, h, w);
          const T* values =
              source + (plane * source_places + (d * length[1] + h) * length[2] + w) * run + lane;
          for (int64_t i = 0; i < count; ++i) {
            sums[i] += share * static_cast<float>(values[i]);
          }
        }
      }
    }
    std::transform(sums.begin(), sums.begin() + count, target + place * run + lane,
                   [](float sum) { return T(sum); });
  };
  const int64_t pieces = to.count() / run * parts;
  const int64_t piece_floats = std::max(from.count(), to.count()) / pieces;
  pb::parallel_ranges(frame.context, pieces, grain / 2 / piece_floats + 1,
                      [&](int64_t begin, int64_t end) {
                        pb::vectorized([&] {
                          for (int64_t piece = begin; piece < end; ++piece) {
                            one_piece(piece);
                          }
                        });
                      });
}

template <bool Forward>
Kernel pooling(const engine::Geometry& geometry, const Tensor& from, const Tensor& to) {
  return {"average pool", [=](const Frame& frame) {
            with_compute_type(from.type,
                              [&]<class T>(T) { pool<T, Forward>(frame, geometry, from, to); });
          }};
}

}  // namespace

Kernel make_kernel(const engine::AveragePoolForward& op) {
  return pooling<true>(engine::geometry_of(op.window, op.x.shape, op.y.shape), op.x, op.y);
}

Kernel make_kernel(const engine::AveragePoolBackward& op) {
  return pooling<false>(engine::geometry_of(op.window, op.dx.shape, op.dy.shape), op.dy, op.dx);
}

}  // namespace cpu
