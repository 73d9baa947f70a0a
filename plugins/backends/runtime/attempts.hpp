// Tries a step's candidates, and keeps the reasons of those that could not be built or run.
#pragma once

#include <optional>

#include "plugins/backends/device/allocation.hpp"

namespace engine {

class Attempts {
 public:
  explicit Attempts(Device& device) : device_(device) {}

  // Whether `body` succeeded. Its error passes on only if the device no longer works, as after a
  // fault that ends a CUDA context.
  template <class Body>
  bool attempt(const std::string& name, const Body& body) {
    try {
      body();
      return true;
    } catch (const pb::Error& error) {
      const std::string reason = "'" + name + "': " + error.what();
      if (!device_works()) {
        throw pb::Error("the device was lost in trying " + reason, PB_FAILED);
      }
      const bool declines = error.status() == PB_UNSUPPORTED;
      std::string& reasons = declines ? declined_ : failed_;
      reasons += (reasons.empty() ? "" : "; ") + reason;
      if (declines && failed_.empty()) {
        cause_ = error;
      } else if (!declines) {
        cause_ = pb::Error("no candidate works: " + failed_, error.status());
      }
      return false;
    }
  }

  // The names and reasons of those that do not apply, and of those that should have worked.
  [[nodiscard]] const std::string& declined() const { return declined_; }
  [[nodiscard]] const std::string& failed() const { return failed_; }
  // For when none succeeded.
  [[nodiscard]] pb::Error error() const {
    return cause_.value_or(pb::Unsupported("the back end has no kernel for it"));
  }

 private:
  [[nodiscard]] bool device_works() const {
    try {
      device_.zero(allocate(device_, 1).get(), 1);
      return true;
    } catch (const pb::Error&) {
      return false;
    }
  }

  Device& device_;
  std::string declined_;
  std::string failed_;
  std::optional<pb::Error> cause_;
};

}  // namespace engine
