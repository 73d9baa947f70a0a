#include "plugins/backends/cpu/simd/sums.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "plugins/backends/cpu/simd/prefetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/simd/sums.cpp"
#include <hwy/foreach_target.h>

// This must come after foreach_target.h.
#include "plugins/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {
namespace {

// Several sums, which do not wait on one another.
constexpr int64_t sums_at_once = 4;

// term(first, count) gives a vector of terms, of which only `count` need mean anything.
template <class Term>
HWY_INLINE double sum_terms(int64_t count, const Term& term) {
  const Tag tag;
  double total = 0;
  for (int64_t i = 0; i < count;) {
    const int64_t end = std::min(i + summed_stretch, count);
    Vector sums[sums_at_once] = {hn::Zero(tag), hn::Zero(tag), hn::Zero(tag), hn::Zero(tag)};
    for (; i + sums_at_once * lanes <= end; i += sums_at_once * lanes) {
      HWY_UNROLL(4)
      for (int64_t k = 0; k < sums_at_once; ++k) {
        sums[k] = hn::Add(sums[k], term(i + k * lanes, lanes));
      }
    }
    for (; i < end; i += lanes) {
      sums[0] = hn::Add(sums[0], hn::IfThenElseZero(hn::FirstN(tag, end - i), term(i, end - i)));
    }
    total += hn::ReduceSum(tag, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
  }
  return total;
}

}  // namespace

float largest_of(const float* x, int64_t count) {
  const Tag tag;
  Vector best = hn::Set(tag, -std::numeric_limits<float>::infinity());
  auto unordered = hn::MaskFalse(tag);
  for (int64_t i = 0; i < count; i += lanes) {
    const Vector values =
        i + lanes <= count ? hn::LoadU(tag, x + i) : hn::LoadNOr(best, tag, x + i, count - i);
    best = hn::Max(best, values);
    unordered = hn::Or(unordered, hn::IsNaN(values));
  }
  return hn::AllFalse(tag, unordered) ? hn::ReduceMax(tag, best)
                                      : std::numeric_limits<float>::quiet_NaN();
}

double sum_of(const float* x, int64_t count) {
  return sum_terms(
      count, [=](int64_t i, int64_t left) HWY_ATTR { return load_up_to(Tag(), x + i, left); });
}

double sum_of_products(const float* a, float a_origin, const float* b, float b_origin,
                       int64_t count) {
  return sum_terms(count, [=](int64_t i, int64_t left) HWY_ATTR {
    return hn::Mul(hn::Sub(load_up_to(Tag(), a + i, left), hn::Set(Tag(), a_origin)),
                   hn::Sub(load_up_to(Tag(), b + i, left), hn::Set(Tag(), b_origin)));
  });
}

// Each pass takes a few rows, which stay in the first-level cache. A short row alone would mostly
// wait for its sums and its root.
void normalize_rows(NormalizedRows norm) {
  constexpr int64_t most_rows = 8;
  constexpr int64_t most_floats = 2048;
  const Tag tag;
  const int64_t columns = norm.columns;
  const double share = 1 / static_cast<double>(columns);
  const int64_t together = std::clamp<int64_t>(most_floats / columns, 1, most_rows);
  for (int64_t first = 0; first < norm.rows; first += together) {
    const int64_t rows = std::min(together, norm.rows - first);
    // The rows after the last may be another thread's.
    const int64_t ahead = std::min(together, norm.rows - first - rows) * columns;
    const auto x_of = [&](int64_t row) { return norm.x + (first + row) * columns; };
    std::array<float, most_rows> means{};
    std::array<float, most_rows> inverses{};
    for (int64_t row = 0; norm.centered && row < rows; ++row) {
      means[row] = static_cast<float>(sum_of(x_of(row), columns) * share);
    }
    for (int64_t row = 0; row < rows; ++row) {
      const double squares =
          sum_terms(columns, [x = x_of(row), mean = means[row]](int64_t i, int64_t left) HWY_ATTR {
            const Vector distance = hn::Sub(load_up_to(Tag(), x + i, left), hn::Set(Tag(), mean));
            return hn::Mul(distance, distance);
          });
      inverses[row] = static_cast<float>(1 / std::sqrt(squares * share + norm.epsilon));
    }
    for (int64_t row = 0; row < rows; ++row) {
      const float* x = x_of(row);
      float* y = norm.y + (first + row) * columns;
      const Vector mean = hn::Set(tag, means[row]);
      const Vector inverse = hn::Set(tag, inverses[row]);
      for_each_vector(columns, [&](int64_t i, int64_t count) HWY_ATTR {
        prefetch_to_second_cache(x + ahead + i);
        prefetch_to_write(y + ahead + i);
        Vector value = hn::Mul(hn::Sub(load_up_to(tag, x + i, count), mean), inverse);
        if (norm.scale != nullptr) {
          value = hn::Mul(value, load_up_to(tag, norm.scale + i, count));
        }
        if (norm.shift != nullptr) {
          value = hn::Add(value, load_up_to(tag, norm.shift + i, count));
        }
        store_up_to(value, tag, y + i, count);
      });
    }
    if (norm.means != nullptr) {
      std::copy_n(means.begin(), rows, norm.means + first);
    }
    if (norm.inverse_deviations != nullptr) {
      std::copy_n(inverses.begin(), rows, norm.inverse_deviations + first);
    }
  }
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu {

HWY_EXPORT(largest_of);
HWY_EXPORT(sum_of);
HWY_EXPORT(sum_of_products);
HWY_EXPORT(normalize_rows);

float largest_of(const float* x, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(largest_of)(x, count);
}

double sum_of(const float* x, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(sum_of)(x, count);
}

double sum_of_products(const float* a, float a_origin, const float* b, float b_origin,
                       int64_t count) {
  return HWY_DYNAMIC_DISPATCH(sum_of_products)(a, a_origin, b, b_origin, count);
}

void normalize_rows(const NormalizedRows& norm) {
  HWY_DYNAMIC_DISPATCH(normalize_rows)(norm);
}

}  // namespace cpu
#endif
