// What lets one function run on the host, vectorised, and inside a GPU kernel.
#pragma once

#ifdef __CUDACC__
#define PB_HOST_DEVICE __host__ __device__
// Kernels can be written and launched here. A stand-in for the CUDA runtime may define it too.
#define PB_HAS_CUDA 1
#else
#define PB_HOST_DEVICE
#endif

namespace pb {

#if defined(__x86_64__)
namespace detail {
template <class Body>
__attribute__((target("avx2,fma"), flatten)) void run_avx2(const Body& body) {
  body();
}
template <class Body>
__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma"), flatten)) void run_avx512(
    const Body& body) {
  body();
}
}  // namespace detail
#endif

// Runs a copy of `body` that was compiled for the widest vectors of this CPU. It does what
// target_clones does, but also in templates under Clang and in sanitizer builds.
template <class Body>
void vectorized(const Body& body) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    detail::run_avx512(body);
    return;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    detail::run_avx2(body);
    return;
  }
#endif
  body();
}

}  // namespace pb
