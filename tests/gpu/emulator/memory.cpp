#include "tests/gpu/emulator/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string>

#include "tests/gpu/emulator/violation.hpp"

namespace emulator {
namespace {

constexpr size_t space_bytes = size_t{1} << 38U;
constexpr size_t gap_bytes = size_t{1} << 20U;
constexpr size_t alignment = 256;
// NaN in every floating-point type, and -1 as an index.
constexpr std::byte unwritten{0xff};

size_t page_bytes() {
  return static_cast<size_t>(getpagesize());
}

size_t round_up(size_t bytes, size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

size_t mapped_bytes(size_t bytes) {
  return round_up(bytes, page_bytes());
}

std::span<std::byte> pages_of(const std::byte* address, size_t bytes) {
  std::byte* end = const_cast<std::byte*>(address) + round_up(bytes, alignment);
  return {end - mapped_bytes(bytes), end};
}

bool holds(const Ranges& ranges, const void* address, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(address);
  auto found = ranges.upper_bound(first);
  if (found == ranges.begin()) {
    return false;
  }
  --found;
  const auto offset = static_cast<size_t>(first - found->first);
  return offset <= found->second && bytes <= found->second - offset;
}

// While it lives, a touch of an unmapped page of the device's space is noted and let through.
class FaultWatch {
 public:
  explicit FaultWatch(std::byte* space) : space_(space) {
    struct sigaction action{};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO;
    active = this;
    sigaction(SIGSEGV, &action, &previous_);
  }
  FaultWatch(const FaultWatch&) = delete;
  FaultWatch& operator=(const FaultWatch&) = delete;
  ~FaultWatch() {
    sigaction(SIGSEGV, &previous_, nullptr);
    active = nullptr;
  }

  [[nodiscard]] bool faulted() const { return faulted_ != 0; }

 private:
  static void on_fault(int /*signal*/, siginfo_t* info, void* /*context*/) {
    const size_t offset =
        reinterpret_cast<uintptr_t>(info->si_addr) - reinterpret_cast<uintptr_t>(active->space_);
    if (offset < space_bytes && mprotect(active->space_ + offset - offset % page_bytes(),
                                         page_bytes(), PROT_READ | PROT_WRITE) == 0) {
      active->faulted_ = 1;
    } else {
      sigaction(SIGSEGV, &active->previous_, nullptr);
    }
  }

  static inline FaultWatch* active = nullptr;  // a signal handler takes no argument
  std::byte* space_;
  struct sigaction previous_{};
  volatile sig_atomic_t faulted_ = 0;
};

}  // namespace

Memory::Memory()
    : space_(static_cast<std::byte*>(mmap(nullptr, space_bytes, PROT_NONE,
                                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  require(space_ != MAP_FAILED, "cannot reserve addresses for the device's memory");
  // Every launch changes the protection of all memory, at a cost for each page.
  madvise(space_, space_bytes, MADV_HUGEPAGE);
}

Memory::~Memory() {
  munmap(space_, space_bytes);
  for (const auto& [address, bytes] : pinned_) {
    std::free(const_cast<std::byte*>(address));
  }
}

void* Memory::allocate(size_t bytes) {
  const size_t size = mapped_bytes(bytes);
  std::byte* pages = space_ + taken_bytes_ + gap_bytes;
  if (taken_bytes_ + size + 2 * gap_bytes > space_bytes ||
      mprotect(pages, size, PROT_READ | PROT_WRITE) != 0) {
    return nullptr;
  }
  taken_bytes_ += gap_bytes + size;
  std::fill_n(pages, size, unwritten);
  mprotect(pages, size, PROT_NONE);
  std::byte* address = pages + size - round_up(bytes, alignment);
  device_[address] = bytes;
  return address;
}

void* Memory::allocate_pinned(size_t bytes) {
  void* address = nullptr;
  if (posix_memalign(&address, alignment, bytes) != 0) {
    return nullptr;
  }
  std::fill_n(static_cast<std::byte*>(address), bytes, unwritten);
  pinned_[static_cast<std::byte*>(address)] = bytes;
  return address;
}

void Memory::release(void* address) {
  const auto found = device_.find(static_cast<std::byte*>(address));
  require(found != device_.end(), "cudaFree of what is not a live allocation of cudaMalloc");
  const std::span<std::byte> pages = pages_of(found->first, found->second);
  madvise(pages.data(), pages.size(), MADV_DONTNEED);
  device_.erase(found);
}

void Memory::release_pinned(void* address) {
  require(pinned_.erase(static_cast<std::byte*>(address)) == 1,
          "cudaFreeHost of what is not a live allocation of cudaHostAlloc");
  std::free(address);
}

uint64_t Memory::used_bytes() const {
  uint64_t used = 0;
  for (const auto& [address, bytes] : device_) {
    used += round_up(bytes, alignment);
  }
  return used;
}

bool Memory::is_device(const void* address, size_t bytes) const {
  return holds(device_, address, bytes);
}

bool Memory::is_pinned(const void* address, size_t bytes) const {
  return holds(pinned_, address, bytes);
}

void Memory::protect(int access) const {
  for (const auto& [address, bytes] : device_) {
    const std::span<std::byte> pages = pages_of(address, bytes);
    mprotect(pages.data(), pages.size(), access);
  }
}

void Memory::check_slack() const {
  const auto written = [](const std::byte* first, const std::byte* last) {
    return first != last &&
           (*first != unwritten || std::memcmp(first, first + 1, last - first - 1) != 0);
  };
  for (const auto& [address, bytes] : device_) {
    const std::span<std::byte> pages = pages_of(address, bytes);
    if (written(pages.data(), address) || written(address + bytes, pages.data() + pages.size())) {
      throw Violation("a kernel wrote just outside an allocation of " + std::to_string(bytes) +
                      " bytes");
    }
  }
}

void Memory::read(void* target, const void* source, size_t bytes) {
  const size_t lead = reinterpret_cast<uintptr_t>(source) % page_bytes();
  auto* first = static_cast<std::byte*>(const_cast<void*>(source)) - lead;
  mprotect(first, lead + bytes, PROT_READ);
  std::memcpy(target, source, bytes);
  mprotect(first, lead + bytes, PROT_NONE);
}

void Memory::expose(const std::function<void()>& work) {
  const FaultWatch watch(space_);
  protect(PROT_READ | PROT_WRITE);
  try {
    work();
    require(!watch.faulted(), "a kernel touched memory outside every live allocation");
    check_slack();
  } catch (...) {
    protect(PROT_NONE);
    throw;
  }
  protect(PROT_NONE);
}

}  // namespace emulator
