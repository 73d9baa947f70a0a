// What a double of one of NVIDIA's libraries needs from the emulated GPU. Link `cuda_emulator`,
// a shared library that also defines the runtime's functions, in place of the CUDA runtime.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <string>

#pragma GCC visibility push(default)
namespace emulator {

// Queues `work` as a kernel would be: a capture records it, each replay calls it again, and it runs
// as late as is legal, so it must hold by value all that it needs. Device memory can be read and
// written only inside it, where it must not call the runtime. An exception that leaves it is a
// violation. Returns the sticky error, if there is one, and then queues nothing.
[[nodiscard]] cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);

// Whether the whole range lies in one live allocation of cudaMalloc. For use anywhere.
[[nodiscard]] bool is_device_memory(const void* address, size_t bytes);

// Breaks the device, as a fault does a real one: queued work is dropped, every later call of the
// runtime fails until cudaDeviceReset, and cudaGetErrorString gives `message`. For use anywhere.
void report_violation(const std::string& message);

// The first violation since the last reset, or empty.
[[nodiscard]] std::string violation();

}  // namespace emulator
#pragma GCC visibility pop
