// OneBlob and the first layer. Nearly all features are zero, so the layer is a weighted sum of a
// few rows of its matrix, and its gradient adds to those rows alone. A panel of the matrix stays in
// the first-level cache while the tile's samples go past it.
#if defined(FUSED_MLP_ONEBLOB_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSED_MLP_ONEBLOB_INL
#undef FUSED_MLP_ONEBLOB_INL
#else
#define FUSED_MLP_ONEBLOB_INL
#endif

#include <algorithm>

#include "curves-inl.hpp"
#include "tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace mlp::cpu::HWY_NAMESPACE {

class BlobTile {
 public:
  explicit BlobTile(const Share& share)
      : layout_(share.layout),
        encoding_(layout_.network.encoding),
        terms_(int64_t{encoding_.dimensions} * layout_.window),
        masses_(share.own + layout_.features),
        bins_(reinterpret_cast<int32_t*>(share.own + layout_.places)) {}

  void encode(const float* points, int64_t rows) const {
    for (int dimension = 0; dimension < encoding_.dimensions; ++dimension) {
      HWY_ALIGN float coordinates[tile_samples] = {};
      for (int64_t row = 0; row < rows; ++row) {
        coordinates[row] = points[row * encoding_.dimensions + dimension];
      }
      if (encoding_.quartic) {
        encode_quartic(coordinates, rows, dimension);
      } else {
        encode_tanh(coordinates, rows, dimension);
      }
    }
  }

  void forward(const float* weights, int64_t rows, float* outputs) const {
    const bool rectifies = layout_.network.activation == Curve::relu;
    const int64_t stride = layout_.stride;
    for_each_panel<4>(layout_.network.width, [&](int64_t column, auto vectors) HWY_ATTR {
      constexpr int count = decltype(vectors)::value;
      for (int64_t row = 0; row < rows; ++row) {
        Vector sums[count];
        std::fill_n(sums, count, hn::Zero(Tag()));
        for (int64_t i = row; i < terms_ * tile_samples; i += tile_samples) {
          const Vector mass = hn::Set(Tag(), masses_[i]);
          const float* source = weights + bins_[i] * stride + column;
          for (int v = 0; v < count; ++v) {
            sums[v] = hn::MulAdd(mass, hn::Load(Tag(), source + v * lanes), sums[v]);
          }
        }
        for (int v = 0; v < count; ++v) {
          hn::Store(rectifies ? relu(sums[v]) : sums[v], Tag(),
                    outputs + row * stride + column + v * lanes);
        }
      }
    });
  }

  void backward(const float* deltas, int64_t rows, float* gradient) const {
    const int64_t stride = layout_.stride;
    const int64_t end = terms_ * tile_samples;
    const float* const masses = masses_;
    const int32_t* const bins = bins_;
    for_each_panel<4>(layout_.network.width, [=](int64_t column, auto vectors) HWY_ATTR {
      constexpr int count = decltype(vectors)::value;
      for (int64_t row = 0; row < rows; ++row) {
        Vector delta[count];
        for (int v = 0; v < count; ++v) {
          delta[v] = hn::Load(Tag(), deltas + row * stride + column + v * lanes);
        }
        for (int64_t i = row; i < end; i += tile_samples) {
          const Vector mass = hn::Set(Tag(), masses[i]);
          float* sums = gradient + bins[i] * stride + column;
          for (int v = 0; v < count; ++v) {
            hn::Store(hn::MulAdd(mass, delta[v], hn::Load(Tag(), sums + v * lanes)), Tag(),
                      sums + v * lanes);
          }
        }
      }
    });
  }

 private:
  [[nodiscard]] int64_t start_of(int dimension, int term) const {
    return (int64_t{dimension} * layout_.window + term) * tile_samples;
  }

  void encode_tanh(const float* coordinates, int64_t rows, int dimension) const {
    const Tag tag;
    const hn::RebindToSigned<Tag> whole;
    const Vector bins = hn::Set(tag, static_cast<float>(encoding_.bins));
    const Vector last = hn::Set(tag, static_cast<float>(encoding_.bins - layout_.window));
    // (1 + tanh(z)) / 2 is sigmoid(2 z).
    const Vector sharpness = hn::Set(tag, float{2 * Encoding::tanh_sharpness});
    for (int64_t row = 0; row < rows; row += lanes) {
      const Vector x = hn::Load(tag, coordinates + row);
      const Vector wanted = hn::Floor(hn::MulAdd(x, bins, hn::Set(tag, (1 - tanh_window) / 2.0F)));
      // A NaN gets the first bin, and masses that are NaN.
      Vector edge = hn::IfThenElseZero(hn::Gt(wanted, hn::Zero(tag)), hn::Min(wanted, last));
      Vector below = sigmoid(hn::Mul(sharpness, hn::NegMulAdd(x, bins, edge)));
      for (int term = 0; term < layout_.window; ++term) {
        const int64_t at = start_of(dimension, term) + row;
        hn::Store(hn::Add(hn::ConvertTo(whole, edge), hn::Set(whole, dimension * encoding_.bins)),
                  whole, bins_ + at);
        edge = hn::Add(edge, hn::Set(tag, 1));
        const Vector next = sigmoid(hn::Mul(sharpness, hn::NegMulAdd(x, bins, edge)));
        hn::Store(hn::IfThenElse(hn::IsNaN(x), x, hn::Sub(next, below)), tag, masses_ + at);
        below = next;
      }
    }
  }

  void encode_quartic(const float* coordinates, int64_t rows, int dimension) const {
    const int bins = encoding_.bins;
    const auto scale = static_cast<float>(bins);
    for (int64_t row = 0; row < rows; ++row) {
      // The blob wraps once on each side, and no further.
      const float wanted = std::floor(coordinates[row] * scale) - 1;
      const int first =
          wanted > -scale ? static_cast<int>(std::min(wanted, 2 * scale - quartic_window)) : -bins;
      for (int term = 0; term < quartic_window; ++term) {
        const float left = std::fma(-coordinates[row], scale, static_cast<float>(first + term));
        const int64_t at = start_of(dimension, term) + row;
        masses_[at] = encoding_.mass_below(left + 1) - encoding_.mass_below(left);
        bins_[at] = dimension * bins + (first + term + bins) % bins;
      }
    }
  }

  const Layout& layout_;
  const Encoding& encoding_;
  int64_t terms_;
  float* masses_;
  int32_t* bins_;
};

}  // namespace mlp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
