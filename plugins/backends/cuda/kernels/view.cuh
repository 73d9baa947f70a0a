// Operands whose element type and strides are values, and not template arguments. Every thread
// takes the same branches on them, so one kernel serves all combinations at little cost.
#pragma once

#include "plugins/backends/cuda/kernels/divisor.hpp"
#include "plugins/backends/cuda/kernels/lanes.cuh"

namespace gpu {

// The elements that a thread of these kernels takes at a time.
constexpr int quad = 4;

// The 16-bit types convert only to and from float.
template <class To, class From>
__device__ To converted(From value) {
  if constexpr (std::is_class_v<To> || std::is_class_v<From>) {
    return To(static_cast<float>(value));
  } else {
    return static_cast<To>(value);
  }
}

// Whether a precision computes in this type.
inline bool is_compute_type(PbType type) {
  return engine::is_real(type) && type.bits <= 32;
}

struct Array {
  void* data = nullptr;
  PbType type{};

  // Calls `body` with a typed pointer, for the types that a precision computes in.
  template <class Body>
  __device__ void as_compute_type(const Body& body) const {
    if (type.bits == 32) {
      body(static_cast<float*>(data));
    } else if (type.code == PB_TYPE_BFLOAT) {
      body(static_cast<pb::Bfloat16*>(data));
    } else {
      body(static_cast<pb::Float16*>(data));
    }
  }
  template <class Body>
  __device__ void as_any_type(const Body& body) const {
    if (type.code == PB_TYPE_UINT) {
      body(static_cast<uint8_t*>(data));
    } else if (type.code == PB_TYPE_INT && type.bits == 32) {
      body(static_cast<int32_t*>(data));
    } else if (type.code == PB_TYPE_INT) {
      body(static_cast<int64_t*>(data));
    } else if (type.bits == 64) {
      body(static_cast<double*>(data));
    } else {
      as_compute_type(body);
    }
  }

  template <class Value>
  [[nodiscard]] __device__ Value get(int64_t at) const {
    Value value{};
    as_any_type([&](const auto* values) { value = converted<Value>(values[at]); });
    return value;
  }
  template <class Value>
  __device__ void set(int64_t at, Value value) const {
    as_any_type([&]<class T>(T* values) { values[at] = converted<T>(value); });
  }

  // These two are for the compute types alone, and `at` is aligned for N elements.
  template <int N>
  [[nodiscard]] __device__ Floats<N> load(int64_t at) const {
    Floats<N> loaded;
    as_compute_type([&](const auto* values) { loaded = gpu::load<N>(values + at); });
    return loaded;
  }
  template <int N>
  __device__ void store(int64_t at, const Floats<N>& stored) const {
    as_compute_type([&](auto* values) { gpu::store(stored, values + at); });
  }
};

inline Array array_of(const Frame& frame, const Tensor& tensor) {
  return {frame.at(tensor), tensor.type};
}

// Finds the element that nested loops reach in a given step. Dense loops merge into one, which
// needs no division.
class Walk {
 public:
  Walk() = default;
  // The outermost loop comes first.
  Walk(const pb::Shape& lengths, const pb::Shape& strides) {
    for (size_t loop = lengths.size(); loop-- > 0;) {
      if (lengths[loop] > 1) {
        wrap(lengths[loop], strides[loop]);
      }
    }
  }

  [[nodiscard]] __device__ int64_t offset(int64_t step) const {
    int64_t found = 0;
#pragma unroll 1
    for (int loop = 0; loop < outermost_; ++loop) {
      const int64_t outer = lengths_[loop].wide_quotient(step);
      found += (step - outer * lengths_[loop].value()) * strides_[loop];
      step = outer;
    }
    return found + step * strides_[outermost_];
  }

  // Whether each aligned group of four steps stays within an inner loop of this stride.
  [[nodiscard]] bool has_quads(int64_t stride) const {
    return strides_[0] == stride && (outermost_ == 0 || lengths_[0].value() % quad == 0);
  }
  [[nodiscard]] bool has_aligned_rows() const {
    return std::all_of(strides_ + 1, strides_ + outermost_ + 1,
                       [](int64_t stride) { return stride % quad == 0; });
  }

 private:
  void wrap(int64_t length, int64_t stride) {
    const int64_t inside = lengths_[outermost_].value();
    if (inside > 1 && stride == inside * strides_[outermost_]) {
      lengths_[outermost_] = Divisor(inside * length);
      return;
    }
    outermost_ += inside > 1 ? 1 : 0;
    if (outermost_ == static_cast<int>(engine::most_axes)) {
      throw pb::Unsupported("the GPU's kernels take views of up to " +
                            std::to_string(engine::most_axes) + " axes");
    }
    lengths_[outermost_] = Divisor(length);
    strides_[outermost_] = stride;
  }

  // The innermost loop comes first.
  Divisor lengths_[engine::most_axes];
  int64_t strides_[engine::most_axes] = {};
  int outermost_ = 0;
};

// One of the tensors that some loops visit together. Four steps are one access where they can be.
struct View {
  enum class Access { packed, repeated, scattered };

  View() = default;
  View(const Tensor& tensor, const engine::Loops& loops, size_t operand)
      : array{nullptr, tensor.type}, walk(loops.lengths, loops.strides[operand]) {
    if (is_compute_type(tensor.type) && walk.has_quads(1) && walk.has_aligned_rows() &&
        tensor.offset % quad == 0) {
      access = Access::packed;
    } else if (walk.has_quads(0)) {
      access = Access::repeated;
    }
  }

  [[nodiscard]] View at(void* address) const {
    View placed = *this;
    placed.array.data = address;
    return placed;
  }

  // Of `count` steps in all. Lanes past the last step repeat it.
  [[nodiscard]] __device__ Floats<quad> load(int64_t first, int64_t count) const {
    const int64_t start = walk.offset(first);
    if (access == Access::packed && first + quad <= count) {
      return array.load<quad>(start);
    }
    int64_t offsets[quad] = {start};
    PB_UNROLL
    for (int n = 1; n < quad; ++n) {
      offsets[n] = access == Access::repeated || first + n >= count ? offsets[n - 1]
                                                                    : walk.offset(first + n);
    }
    Floats<quad> loaded;
    array.as_any_type([&](const auto* values) {
      PB_UNROLL
      for (int n = 0; n < quad; ++n) {
        loaded.lanes[n] = converted<float>(values[offsets[n]]);
      }
    });
    return loaded;
  }

  __device__ void store(int64_t first, int64_t count, Floats<quad> stored) const {
    if (access == Access::packed && first + quad <= count) {
      array.store(walk.offset(first), stored);
      return;
    }
#pragma unroll 1
    for (int64_t step = first; step < first + quad && step < count; ++step) {
      array.set(walk.offset(step), shift(stored, 0));
    }
  }

  Array array;
  Walk walk;
  Access access = Access::scattered;
};

inline pb::cuda::Grid grid_for_quads(int64_t count) {
  return grid_for((count + quad - 1) / quad);
}

}  // namespace gpu
