// Element types, shapes and tensor views.
#pragma once

#include <plugbench/abi/tensor.h>

#include <plugbench/error.hpp>
#include <plugbench/half.hpp>
#include <string>
#include <type_traits>
#include <vector>

constexpr bool operator==(PbType a, PbType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}
constexpr bool operator!=(PbType a, PbType b) {
  return !(a == b);
}

namespace pb {

using Shape = std::vector<int64_t>;

// Throws when the count is too large for its bytes to be counted in 64 bits.
inline int64_t element_count(const Shape& shape) {
  constexpr int64_t limit = int64_t{1} << 52;
  int64_t count = 1;
  for (const int64_t length : shape) {
    if (__builtin_mul_overflow(count, length, &count) || count > limit) {
      throw Error("one tensor alone needs over " + std::to_string(limit) + " bytes",
                  PB_OUT_OF_MEMORY);
    }
  }
  return count;
}

inline std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t length : shape) {
    text += (text.empty() ? "" : ", ") + std::to_string(length);
  }
  return "[" + text + "]";
}

inline constexpr PbType uint8{PB_TYPE_UINT, 8, 1};
inline constexpr PbType int32{PB_TYPE_INT, 32, 1};
inline constexpr PbType int64{PB_TYPE_INT, 64, 1};
inline constexpr PbType bfloat16{PB_TYPE_BFLOAT, 16, 1};
inline constexpr PbType float16{PB_TYPE_FLOAT, 16, 1};
inline constexpr PbType float32{PB_TYPE_FLOAT, 32, 1};
inline constexpr PbType float64{PB_TYPE_FLOAT, 64, 1};

constexpr int64_t size_of(PbType type) {
  return type.bits / 8;
}

inline std::string to_string(PbType type) {
  const char* family = type.code == PB_TYPE_INT      ? "int"
                       : type.code == PB_TYPE_UINT   ? "uint"
                       : type.code == PB_TYPE_FLOAT  ? "float"
                       : type.code == PB_TYPE_BFLOAT ? "bfloat"
                                                     : "unknown";
  return family + std::to_string(type.bits);
}

template <class T>
constexpr PbType type_of() {
  if constexpr (std::is_same_v<T, Bfloat16>) {
    return bfloat16;
  } else if constexpr (std::is_same_v<T, Float16>) {
    return float16;
  } else {
    static_assert(std::is_arithmetic_v<T>);
    constexpr uint8_t integer = std::is_signed_v<T> ? PB_TYPE_INT : PB_TYPE_UINT;
    return {std::is_integral_v<T> ? integer : uint8_t{PB_TYPE_FLOAT}, sizeof(T) * 8, 1};
  }
}

// Calls `body` with a value of whichever of `Types` is `type`.
template <class... Types, class Body>
void dispatch(PbType type, Body&& body) {
  if (!((type == type_of<Types>() && (body(Types{}), true)) || ...)) {
    throw Unsupported("tensors of " + to_string(type) + " are not supported here");
  }
}

// The same over the types that a layer is given: those of the precisions, and the oracle's double.
template <class Body>
void dispatch_real(PbType type, Body&& body) {
  dispatch<float, double, Bfloat16, Float16>(type, body);
}

// The type to compute in, for values that are stored as T.
template <class T>
using Arithmetic = std::conditional_t<std::is_same_v<T, double>, double, float>;

// A view of memory that someone else owns, perhaps on a device.
class Tensor {
 public:
  explicit Tensor(const PbTensor& raw) : raw_(raw) {}

  [[nodiscard]] bool present() const { return raw_.data != nullptr; }
  [[nodiscard]] PbType type() const { return raw_.type; }
  [[nodiscard]] int rank() const { return raw_.rank; }
  [[nodiscard]] int64_t length(int axis) const { return raw_.shape[axis]; }
  [[nodiscard]] Shape shape() const { return {raw_.shape, raw_.shape + raw_.rank}; }
  [[nodiscard]] int64_t count() const { return count_from(0); }
  // The elements of one sample.
  [[nodiscard]] int64_t row_count() const { return count_from(1); }
  [[nodiscard]] const PbTensor& raw() const { return raw_; }

  template <class T>
  [[nodiscard]] T* data() const {
    constexpr PbType wanted = type_of<std::remove_const_t<T>>();
    if (raw_.type != wanted) {
      throw Error("a tensor of " + to_string(raw_.type) + " was used as " + to_string(wanted));
    }
    return static_cast<T*>(raw_.data);
  }

 private:
  [[nodiscard]] int64_t count_from(int first_axis) const {
    int64_t product = 1;
    for (int axis = first_axis; axis < raw_.rank; ++axis) {
      product *= raw_.shape[axis];
    }
    return product;
  }

  PbTensor raw_;
};

}  // namespace pb
