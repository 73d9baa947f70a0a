// The encodings that give a tile dense rows of features. The hash grid goes level by level, so that
// one level's entries are in cache at a time, and keeps its corners for the backward pass.
#if defined(FUSED_MLP_FEATURES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSED_MLP_FEATURES_INL
#undef FUSED_MLP_FEATURES_INL
#else
#define FUSED_MLP_FEATURES_INL
#endif

#include <hwy/highway.h>

#include <type_traits>

#include "tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace mlp::cpu::HWY_NAMESPACE {

class FeatureTile {
 public:
  explicit FeatureTile(const Share& share)
      : share_(share),
        encoding_(share.layout.network.encoding),
        corners_(reinterpret_cast<Corners<float>*>(share.own + share.layout.places)) {}

  [[nodiscard]] float* values() const { return share_.own + share_.layout.features; }

  HWY_FLATTEN void encode(const float* points, int64_t rows) const {
    if (encoding_.kind != EncodingKind::hashgrid) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int i = 0; i < encoding_.count(); ++i) {
          values()[row * share_.layout.feature_stride + i] =
              encoding_.feature(points + row * encoding_.dimensions, i, nullptr);
        }
      }
      return;
    }
    for (int i = 0; i < encoding_.levels; ++i) {
      const Level level = encoding_.level[i];
      for (int64_t row = 0; row < rows; ++row) {
        corners_[int64_t{i} * tile_samples + row] =
            corners_of(level, points[2 * row], points[2 * row + 1]);
      }
    }
    for_each_feature(rows, [table = share_.table](const Corners<float>& corners, int64_t count,
                                                  int64_t f, float& value) HWY_ATTR {
      float sum = 0;
      for (int k = 0; k < 4; ++k) {
        sum += corners.weight[k] * table[corners.entry[k] * count + f];
      }
      value = sum;
    });
  }

  // Once the features have been replaced by their gradients.
  void add_to_table_gradient(int64_t rows) const {
    for_each_feature(
        rows, [sums = share_.own + share_.layout.table_gradient](
                  const Corners<float>& corners, int64_t count, int64_t f, float value) HWY_ATTR {
          for (int k = 0; k < 4; ++k) {
            sums[corners.entry[k] * count + f] += corners.weight[k] * value;
          }
        });
  }

 private:
  template <class Body>
  HWY_INLINE void for_each_feature(int64_t rows, const Body& body) const {
    const auto with_count = [&](auto count) HWY_ATTR {
      for (int64_t level = 0; level < encoding_.levels; ++level) {
        for (int64_t row = 0; row < rows; ++row) {
          const Corners<float> corners = corners_[level * tile_samples + row];
          float* features = values() + row * share_.layout.feature_stride + level * count;
          for (int64_t f = 0; f < count; ++f) {
            body(corners, count, f, features[f]);
          }
        }
      }
    };
    // A loop of the usual two is mostly overhead, unless the compiler knows its length.
    if (encoding_.features == 2) {
      with_count(std::integral_constant<int64_t, 2>());
    } else {
      with_count(int64_t{encoding_.features});
    }
  }

  const Share& share_;
  const Encoding& encoding_;
  Corners<float>* corners_;
};

}  // namespace mlp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
