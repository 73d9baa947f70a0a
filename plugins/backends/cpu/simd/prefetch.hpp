// Hints that bring a line into cache. An address need not lie in any tensor.
#pragma once

namespace cpu {

inline void prefetch_to_second_cache(const void* address) {
  __builtin_prefetch(address, 0, 2);
}

// It also takes the line from any other core that holds it.
inline void prefetch_to_write(const void* address) {
#if defined(__x86_64__)
  // The compilers give this only under a flag, though it is harmless on every x86-64.
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace cpu
