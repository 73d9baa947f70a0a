// The runtime's entry points for kernels, with the limits of a launch.
#include "tests/gpu/emulator/gpu.hpp"
#include "tests/gpu/emulator/grid.hpp"

using namespace emulator;

namespace {

constexpr size_t default_shared_bytes = size_t{48} * 1024;

bool within(dim3 extent, dim3 limit) {
  return extent.x >= 1 && extent.y >= 1 && extent.z >= 1 && extent.x <= limit.x &&
         extent.y <= limit.y && extent.z <= limit.z;
}

int64_t size_of(dim3 extent) {
  return int64_t{extent.x} * extent.y * extent.z;
}

}  // namespace

int64_t emulator::dependency_waits = 0;

// The source was compiled for any GPU, so it has all that the newest kernels use.
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*function*/) {
  return enter([&](Gpu& /*gpu*/) {
    *attributes = {};
    attributes->ptxVersion = 90;
  });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return enter([&](Gpu& gpu) {
    require(attribute == cudaFuncAttributeMaxDynamicSharedMemorySize,
            "of a kernel's attributes, only its dynamic shared memory is emulated");
    require(static_cast<size_t>(value) <= gpu.most_shared_bytes(),
            "a kernel asks for more shared memory than this GPU has");
    gpu.shared_limits[function] = value;
  });
}

cudaError_t emulator::launch(const cudaLaunchConfig_t& config, Kernel kernel,
                             std::span<const void* const> pointers) {
  return enter([&](Gpu& gpu) {
    const dim3 block = config.blockDim;
    require(within(config.gridDim, {0x7fffffff, 65535, 65535}),
            "a grid is empty, or longer than 2^31 - 1 in x or 65535 in y or z");
    require(within(block, {1024, 1024, 64}) && block.x * block.y * block.z <= 1024,
            "a block is empty, has over 1024 threads, or over 64 in z");
    require(config.dynamicSmemBytes <=
                gpu.shared_limits.try_emplace(kernel.function, default_shared_bytes).first->second,
            "dynamic shared memory over 48 KiB needs cudaFuncSetAttribute");
    const bool starts_early = config.numAttrs > 0;
    require(
        !starts_early || (config.numAttrs == 1 &&
                          config.attrs->id == cudaLaunchAttributeProgrammaticStreamSerialization),
        "of a launch's attributes, only the programmatic dependency is emulated");
    for (const void* pointer : pointers) {
      require(pointer == nullptr || gpu.memory.is_device(pointer, 0) ||
                  gpu.memory.is_pinned(pointer, 0),
              "a kernel's argument points to neither device nor pinned memory");
    }
    return enqueue(
        config.stream, [=, kernel = std::move(kernel), reversed = gpu.settings.reversed] {
          dependency_waits = 0;
          run_grid(config, kernel, reversed);
          require(!starts_early || dependency_waits == size_of(config.gridDim) * size_of(block),
                  "a thread that may start early does not wait for the kernel before it");
        });
  });
}
