// Runs the host's code around each kernel of a step; see PbHook. A step with a hook runs a kernel
// at a time, and is never one whose time is published.
#pragma once

#include <plugbench/abi/model.h>

#include <exception>
#include <functional>
#include <utility>

namespace plugbench {

class KernelHook {
 public:
  // Gets the kernel's index in the model's info, as the model gave it. It may throw.
  using Action = std::function<void(int64_t kernel)>;

  KernelHook(Action before, Action after) : before_(std::move(before)), after_(std::move(after)) {}
  KernelHook(const KernelHook&) = delete;
  KernelHook& operator=(const KernelHook&) = delete;

  [[nodiscard]] const PbHook* get() const { return &raw_; }

  // No exception may cross the model, so the first one waits here for the end of the step.
  void rethrow() {
    if (failure_) {
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

 private:
  template <Action KernelHook::* Which>
  static void call(void* self, int64_t kernel) noexcept {
    KernelHook& hook = *static_cast<KernelHook*>(self);
    try {
      if (!hook.failure_) {
        (hook.*Which)(kernel);
      }
    } catch (...) {
      hook.failure_ = std::current_exception();
    }
  }

  Action before_;
  Action after_;
  std::exception_ptr failure_;
  PbHook raw_{PB_HOOK_SIZE, this, call<&KernelHook::before_>, call<&KernelHook::after_>};
};

}  // namespace plugbench
