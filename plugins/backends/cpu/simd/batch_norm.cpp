#include "plugins/backends/cpu/simd/batch_norm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/simd/batch_norm.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

// This must come after foreach_target.h.
#include "plugins/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t mask_bytes = divide_up(lanes, 8);
// The processor's own prefetching stops at each page, and is slow to start again.
constexpr int64_t floats_ahead = 512;

HWY_INLINE Vector load_run(const float* from, int64_t count) {
  __builtin_prefetch(from + floats_ahead);
  return load_up_to(Tag(), from, count);
}

HWY_INLINE bool can_stream(const float* to, int64_t count) {
  return reinterpret_cast<uintptr_t>(to) % (line_floats * sizeof(float)) == 0 &&
         count % line_floats == 0;
}

HWY_INLINE void store_run(Vector values, bool streams, float* to, int64_t count) {
  if (streams) {
    hn::Stream(values, Tag(), to);
  } else {
    store_up_to(values, Tag(), to, count);
  }
}

}  // namespace

void add_moments(const float* x, const float* pivot, int64_t count, float* sums, float* squares) {
  const Tag tag;
  for_each_vector(count, [=](int64_t i, int64_t left) HWY_ATTR {
    const Vector offset = hn::Sub(load_run(x + i, left), hn::Load(tag, pivot + i));
    hn::Store(hn::Add(offset, hn::Load(tag, sums + i)), tag, sums + i);
    hn::Store(hn::MulAdd(offset, offset, hn::Load(tag, squares + i)), tag, squares + i);
  });
}

void normalize_run(const Normalization& with, const float* x, const float* addend, int64_t count,
                   float* y) {
  const Tag tag;
  const Vector least = hn::Set(tag, with.activation.least);
  const Vector most = hn::Set(tag, with.activation.most);
  const bool streams = with.streams && can_stream(y, count);
  for_each_vector(count, [=](int64_t i, int64_t left) HWY_ATTR {
    Vector value = hn::MulAdd(hn::Sub(load_run(x + i, left), hn::Load(tag, with.mean + i)),
                              hn::Load(tag, with.gain + i), hn::Load(tag, with.shift + i));
    if (addend != nullptr) {
      value = hn::Add(value, load_run(addend + i, left));
    }
    store_run(clamped(value, least, most), streams, y + i, left);
  });
}

void add_gradients(const GradientSums& with, const float* x, const float* y, const float* dy,
                   int64_t count, float* gated, uint8_t* gates) {
  const Tag tag;
  // With no upper bound, an infinite y passes too: nothing is as large as a NaN.
  const Vector most = std::isinf(with.most) ? hn::NaN(tag) : hn::Set(tag, with.most);
  for_each_vector(count, [=](int64_t i, int64_t left) HWY_ATTR {
    Vector gradient = load_run(dy + i, left);
    if (y != nullptr) {
      const Vector result = load_run(y + i, left);
      const auto passes = hn::AndNot(hn::Ge(result, most), hn::Gt(result, hn::Zero(tag)));
      gradient = hn::IfThenElseZero(passes, gradient);
      if (gates != nullptr) {
        hn::StoreMaskBits(tag, passes, gates + static_cast<uint64_t>(i) / lanes * mask_bytes);
      }
    }
    if (gated != nullptr) {
      store_up_to(gradient, tag, gated + i, left);
    }
    const Vector centered = hn::Sub(load_run(x + i, left), hn::Load(tag, with.mean + i));
    hn::Store(hn::Add(gradient, hn::Load(tag, with.sums + i)), tag, with.sums + i);
    hn::Store(hn::MulAdd(gradient, centered, hn::Load(tag, with.products + i)), tag,
              with.products + i);
  });
}

void input_gradient_run(const InputGradient& with, const float* x, const float* dy,
                        const uint8_t* gates, int64_t count, float* dx) {
  const Tag tag;
  const bool streams = with.streams && can_stream(dx, count);
  for_each_vector(count, [=](int64_t i, int64_t left) HWY_ATTR {
    Vector gradient = load_run(dy + i, left);
    if (gates != nullptr) {
      gradient = hn::IfThenElseZero(
          hn::LoadMaskBits(tag, gates + static_cast<uint64_t>(i) / lanes * mask_bytes), gradient);
    }
    const Vector centered = hn::Sub(load_run(x + i, left), hn::Load(tag, with.mean + i));
    const Vector rest =
        hn::MulAdd(centered, hn::Load(tag, with.slope + i), hn::Load(tag, with.offset + i));
    store_run(hn::MulAdd(gradient, hn::Load(tag, with.gain + i), rest), streams, dx + i, left);
  });
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu {

HWY_EXPORT(add_moments);
HWY_EXPORT(normalize_run);
HWY_EXPORT(add_gradients);
HWY_EXPORT(input_gradient_run);

void add_moments(const float* x, const float* pivot, int64_t count, float* sums, float* squares) {
  HWY_DYNAMIC_DISPATCH(add_moments)(x, pivot, count, sums, squares);
}

void normalize_run(const Normalization& with, const float* x, const float* addend, int64_t count,
                   float* y) {
  HWY_DYNAMIC_DISPATCH(normalize_run)(with, x, addend, count, y);
}

void add_gradients(const GradientSums& with, const float* x, const float* y, const float* dy,
                   int64_t count, float* gated, uint8_t* gates) {
  HWY_DYNAMIC_DISPATCH(add_gradients)(with, x, y, dy, count, gated, gates);
}

void input_gradient_run(const InputGradient& with, const float* x, const float* dy,
                        const uint8_t* gates, int64_t count, float* dx) {
  HWY_DYNAMIC_DISPATCH(input_gradient_run)(with, x, dy, gates, count, dx);
}

void finish_streaming() {
  hwy::FlushStream();
}

}  // namespace cpu
#endif
