#include "plugins/backends/reference/kernels.hpp"

#include "plugins/backends/host/host_device.hpp"

namespace reference {

engine::Kernel make_kernel(const engine::Operation& operation) {
  return std::visit(
      [](const auto& op) -> engine::Kernel {
        if constexpr (requires { host::make_kernel(op); }) {
          return host::make_kernel(op);
        } else {
          return {"fp64 loops", [op](const Frame& frame) { run(frame, op); }};
        }
      },
      operation);
}

}  // namespace reference
