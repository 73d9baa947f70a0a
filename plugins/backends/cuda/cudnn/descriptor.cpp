#include "plugins/backends/cuda/cudnn/descriptor.hpp"

#include <algorithm>
#include <array>
#include <plugbench/error.hpp>
#include <string>

#include "plugins/backends/cuda/runtime.hpp"

namespace gpu::cudnn {
namespace {

void check_attribute(cudnnStatus_t status, const char* verb, Descriptor::Attribute name) {
  if (status != CUDNN_STATUS_SUCCESS) {
    check(status, (verb + (" attribute " + std::to_string(name))).c_str());
  }
}

std::vector<cudnnBackendDescriptor_t> raw_of(const std::vector<Descriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> raw(descriptors.size());
  std::ranges::transform(descriptors, raw.begin(), &Descriptor::raw);
  return raw;
}

}  // namespace

void check(cudnnStatus_t status, const char* what) {
  if (status == CUDNN_STATUS_SUCCESS) {
    return;
  }
  std::array<char, 1024> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size() - 1);
  const std::string message = std::string("cuDNN, ") + what + ": " + cudnnGetErrorString(status) +
                              (detail[0] != '\0' ? ": " : "") + detail.data();
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) {
    throw pb::Unsupported(message);
  }
  const bool no_memory = status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
                         status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
  throw pb::Error(message, no_memory ? PB_OUT_OF_MEMORY : PB_FAILED);
}

struct Descriptor::Node {
  std::vector<Descriptor> needed;  // first, so that it is destroyed last
  Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> owned;
};

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : node_(std::make_shared<Node>()) {
  cudnnBackendDescriptor_t made = nullptr;
  check(cudnnBackendCreateDescriptor(type, &made), "creating a descriptor");
  node_->owned.reset(made);
}

cudnnBackendDescriptor_t Descriptor::raw() const {
  return node_->owned.get();
}

Descriptor& Descriptor::set(Attribute name, const Descriptor& part) {
  return set(name, std::vector{part});
}

Descriptor& Descriptor::set(Attribute name, const std::vector<Descriptor>& parts) {
  node_->needed.insert(node_->needed.end(), parts.begin(), parts.end());
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(parts), raw_of(parts).data());
}

Descriptor& Descriptor::set(Attribute name, cudnnBackendAttributeType_t tag, int64_t count,
                            const void* from) {
  check_attribute(cudnnBackendSetAttribute(raw(), name, tag, count, from), "setting", name);
  return *this;
}

Descriptor& Descriptor::finalize(const char* what) {
  check(cudnnBackendFinalize(raw()), what);
  return *this;
}

int64_t Descriptor::count_parts(Attribute name) const {
  int64_t count = 0;
  check_attribute(
      cudnnBackendGetAttribute(raw(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr),
      "counting", name);
  return count;
}

std::vector<Descriptor> Descriptor::parts(Attribute name, cudnnBackendDescriptorType_t type,
                                          int64_t most) const {
  // cuDNN fills descriptors that the caller has created.
  std::vector<Descriptor> found;
  for (int64_t i = 0; i < most; ++i) {
    found.emplace_back(type).node_->needed.push_back(*this);
  }
  if (most > 0) {
    const size_t count = get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, raw_of(found).data());
    found.erase(found.begin() + static_cast<ptrdiff_t>(count), found.end());
  }
  return found;
}

size_t Descriptor::get(Attribute name, cudnnBackendAttributeType_t tag, int64_t most,
                       void* into) const {
  int64_t count = 0;
  check_attribute(cudnnBackendGetAttribute(raw(), name, tag, most, &count, into), "reading", name);
  return static_cast<size_t>(std::min(count, most));
}

}  // namespace gpu::cudnn
