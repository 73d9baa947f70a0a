// The corners of a block of samples are found a vector of samples at a time. Then each corner's
// entry is one short vector of features: the CPU's own gathers are no faster, and its scatters lose
// sums where two samples meet.
#include "levels.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "levels.cpp"
#include <hwy/foreach_target.h>

// This must come after foreach_target.h.
#include "vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace mlp::cpu::HWY_NAMESPACE {

// mlp::corners_of for a block of samples, with offsets in floats from the level's first entry.
class CornerBlock {
 public:
  static constexpr int64_t most_samples = int64_t{8} * line_floats;

  explicit CornerBlock(const LevelPass& pass) : level_(pass.level), features_(pass.features) {}

  void find(const float* points, int64_t samples) {
    for (int64_t first = 0; first < samples; first += lanes) {
      // Without a fused multiply-add, the finest levels' weights would keep only three digits.
      if (HWY_NATIVE_FMA && first + lanes <= samples && find_vector(points, first)) {
        continue;
      }
      for (int64_t i = first; i < std::min(first + lanes, samples); ++i) {
        const Corners<float> corners = corners_of(level_, points[2 * i], points[2 * i + 1]);
        for (int k = 0; k < 4; ++k) {
          offsets[k][i] = (corners.entry[k] - level_.first_entry) * features_;
          weights[k][i] = corners.weight[k];
        }
      }
    }
  }

  HWY_ALIGN uint32_t offsets[4][most_samples];
  HWY_ALIGN float weights[4][most_samples];

 private:
  using Whole = hn::RebindToUnsigned<Tag>;
  using Wholes = hn::Vec<Whole>;

  // Replaces a coordinate by its distance from the grid line before it, and returns that line.
  [[nodiscard]] HWY_INLINE Wholes split(Vector& x) const {
    const Vector scale = hn::Set(Tag(), level_.scale);
    const Vector half = hn::Set(Tag(), 0.5F);
    const Vector line = hn::Floor(hn::MulAdd(scale, x, half));
    x = hn::MulAdd(scale, x, hn::Sub(half, line));
    const auto usable = hn::Lt(hn::Abs(line), hn::Set(Tag(), Level::furthest_line));
    return hn::BitCast(
        Whole(), hn::ConvertInRangeTo(hn::RebindToSigned<Tag>(), hn::IfThenElseZero(usable, line)));
  }

  // Fails where a dense index needs a division, which only points outside the unit square do.
  HWY_INLINE bool find_vector(const float* points, int64_t first) {
    const Whole whole;
    Vector across;
    Vector down;
    hn::LoadInterleaved2(Tag(), points + 2 * first, across, down);
    const Wholes column = split(across);
    const bool hashes = level_.hashes();
    const Wholes step = hn::Set(whole, hashes ? Level::prime : level_.resolution);
    const Wholes row = hn::Mul(split(down), step);
    const Wholes entries = hn::Set(whole, level_.entries);
    const Wholes last = hn::Set(whole, level_.entries - 1);
    const Vector one = hn::Set(Tag(), 1);
    Wholes largest = hn::Zero(whole);
    HWY_UNROLL(4)
    for (int k = 0; k < 4; ++k) {
      const Wholes x = hn::Add(column, hn::Set(whole, k % 2));
      const Wholes y = k < 2 ? row : hn::Add(row, step);
      const Wholes dense = hn::Add(x, y);
      const Wholes entry =
          hashes ? hn::And(hn::Xor(x, y), last) : hn::Min(dense, hn::Sub(dense, entries));
      largest = hn::Max(largest, entry);
      hn::Store(hn::Mul(entry, hn::Set(whole, features_)), whole, offsets[k] + first);
      hn::Store(
          hn::Mul(k % 2 == 0 ? hn::Sub(one, across) : across, k < 2 ? hn::Sub(one, down) : down),
          Tag(), weights[k] + first);
    }
    return hn::AllTrue(whole, hn::Lt(largest, entries));
  }

  Level level_;
  uint32_t features_;
};

// Calls body(tag, corners, index among them, the entries' piece, the sample's piece of the values).
template <class Entry, class Body>
HWY_INLINE void for_each_sample(const LevelPass& pass, Entry* entries, const Body& body) {
  CornerBlock corners(pass);
  const int64_t features = pass.features;
  for (int64_t first = 0; first < pass.samples; first += CornerBlock::most_samples) {
    const int64_t samples = std::min(CornerBlock::most_samples, pass.samples - first);
    corners.find(pass.points + 2 * first, samples);
    for_each_piece(features, [&](int64_t feature, auto tag) HWY_ATTR {
      float* values = pass.values + first * features + feature;
      for (int64_t i = 0; i < samples; ++i, values += features) {
        body(tag, corners, i, entries + feature, values);
      }
    });
  }
}

HWY_FLATTEN void look_up_samples(const LevelPass& pass, const float* entries) {
  for_each_sample(pass, entries,
                  [](auto tag, const CornerBlock& corners, int64_t i, const float* piece,
                     float* values) HWY_ATTR {
                    auto sum = hn::Zero(tag);
                    for (int k = 0; k < 4; ++k) {
                      sum = hn::MulAdd(hn::Set(tag, corners.weights[k][i]),
                                       hn::LoadU(tag, piece + corners.offsets[k][i]), sum);
                    }
                    hn::StoreU(sum, tag, values);
                  });
}

HWY_FLATTEN void spread_samples(const LevelPass& pass, float* sums) {
  for_each_sample(pass, sums,
                  [](auto tag, const CornerBlock& corners, int64_t i, float* piece,
                     const float* values) HWY_ATTR {
                    const auto gradient = hn::LoadU(tag, values);
                    for (int k = 0; k < 4; ++k) {
                      float* sum = piece + corners.offsets[k][i];
                      const auto weight = hn::Set(tag, corners.weights[k][i]);
                      hn::StoreU(hn::MulAdd(weight, gradient, hn::LoadU(tag, sum)), tag, sum);
                    }
                  });
}

}  // namespace mlp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mlp::cpu {

HWY_EXPORT(look_up_samples);
HWY_EXPORT(spread_samples);

void look_up(const LevelPass& pass, const float* entries) {
  HWY_DYNAMIC_DISPATCH(look_up_samples)(pass, entries);
}

void spread(const LevelPass& pass, float* sums) {
  HWY_DYNAMIC_DISPATCH(spread_samples)(pass, sums);
}

}  // namespace mlp::cpu
#endif
