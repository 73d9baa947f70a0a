// The descriptions of the inventory. They are apart from its count of devices, which finder.cpp
// must be able to link without cuDNN and cuBLASLt.
#include <format>

#include "plugins/backends/cuda/cublas/matrix_products.hpp"
#include "plugins/backends/cuda/cudnn/convolutions.hpp"
#include "plugins/backends/cuda/driver.hpp"
#include "plugins/backends/cuda/inventory.hpp"
#include "plugins/backends/cuda/monitor.hpp"

namespace gpu {
namespace {

std::string uuid_of(const cudaDeviceProp& properties) {
  std::string text = "GPU";
  for (int i = 0; i < 16; ++i) {
    const bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    text += std::format("{}{:02x}", starts_group ? "-" : "",
                        static_cast<unsigned char>(properties.uuid.bytes[i]));
  }
  return text;
}

}  // namespace

void Inventory::describe_device(int32_t index, const pb::Report& report) {
  const cudaDeviceProp properties = properties_of(index);
  report.property("name", properties.name);
  report.property("compute_capability", compute_capability(properties));
  report.property("multiprocessors", std::to_string(properties.multiProcessorCount));
  report.property("memory_bytes", std::to_string(properties.totalGlobalMem));
  report.property("uuid", uuid_of(properties));
  report.property("pci_address", pci_address(properties));
  Monitor(pci_address(properties)).describe(report);
}

void Inventory::describe_libraries(const pb::Report& report) {
  if (const int driver = driver_version(); driver != 0) {
    const std::string release = first_word_of("/sys/module/nvidia/version");
    report.property("NVIDIA driver",
                    release + (release.empty() ? "" : ", ") + "for CUDA " + dotted(driver));
  }
  // The runtime is linked in, and cudaRuntimeGetVersion would only repeat this.
  report.property("CUDA runtime", dotted(CUDART_VERSION));
  report.property("cuDNN", Convolutions::version());
  report.property("cuBLASLt", MatrixProducts::version());
}

}  // namespace gpu
