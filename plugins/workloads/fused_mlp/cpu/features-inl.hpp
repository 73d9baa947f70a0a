// The encodings that give a tile dense rows of features. The hash grid's have been looked up
// already, and are only moved between the levels' planes and the tile's rows.
#if defined(FUSED_MLP_FEATURES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSED_MLP_FEATURES_INL
#undef FUSED_MLP_FEATURES_INL
#else
#define FUSED_MLP_FEATURES_INL
#endif

#include "tiles.hpp"
#include "vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace mlp::cpu::HWY_NAMESPACE {

class FeatureTile {
 public:
  explicit FeatureTile(const Share& share)
      : share_(share), encoding_(share.layout.network.encoding) {}

  [[nodiscard]] float* values() const { return share_.own + share_.layout.features; }

  HWY_FLATTEN void encode(int64_t first_sample, int64_t rows) const {
    if (encoding_.kind == EncodingKind::hashgrid) {
      exchange<true>(first_sample, rows);
      return;
    }
    const float* point = share_.points + first_sample * encoding_.dimensions;
    for (int64_t row = 0; row < rows; ++row, point += encoding_.dimensions) {
      for (int i = 0; i < encoding_.count(); ++i) {
        values()[row * share_.layout.feature_stride + i] = encoding_.feature(point, i, nullptr);
      }
    }
  }

  // Once the hash grid's features have been replaced by their gradients.
  HWY_FLATTEN void write_back(int64_t first_sample, int64_t rows) const {
    exchange<false>(first_sample, rows);
  }

 private:
  template <bool IntoRows>
  void exchange(int64_t first_sample, int64_t rows) const {
    const int64_t count = encoding_.features;
    const int64_t stride = share_.layout.feature_stride;
    for (int64_t level = 0; level < encoding_.levels; ++level) {
      float* plane = share_.planes + level * share_.layout.plane_stride + first_sample * count;
      for_each_piece(count, [&](int64_t feature, auto tag) HWY_ATTR {
        float* in_plane = plane + feature;
        float* in_row = values() + level * count + feature;
        HWY_UNROLL(4)
        for (int64_t row = 0; row < rows; ++row, in_plane += count, in_row += stride) {
          hn::StoreU(hn::LoadU(tag, IntoRows ? in_plane : in_row), tag,
                     IntoRows ? in_row : in_plane);
        }
      });
    }
  }

  const Share& share_;
  const Encoding& encoding_;
};

}  // namespace mlp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
