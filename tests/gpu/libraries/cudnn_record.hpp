// What a program told cuDNN about one descriptor.
#pragma once

#include <cudnn_graph.h>

#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <vector>

namespace doubles {

struct Record {
  using Attribute = cudnnBackendAttributeName_t;

  cudnnBackendDescriptorType_t type;
  std::map<Attribute, std::vector<std::byte>> values;
  std::map<Attribute, std::vector<std::shared_ptr<const Record>>> parts;
  bool uses_tensor_cores = false;  // for a plan, as is the next
  int64_t workspace_bytes = 0;

  template <class T>
  [[nodiscard]] std::vector<T> list(Attribute name) const {
    const std::vector<std::byte>& bytes = values.at(name);
    std::vector<T> found(bytes.size() / sizeof(T));
    std::memcpy(found.data(), bytes.data(), bytes.size());
    return found;
  }
  template <class T>
  [[nodiscard]] T value(Attribute name) const {
    return list<T>(name).at(0);
  }
  [[nodiscard]] const Record& part(Attribute name) const { return *parts.at(name).at(0); }
};

// The work of executing a plan with a variant pack. Throws for the mistakes that cuDNN lets pass.
std::function<void()> work_of(const std::shared_ptr<const Record>& plan, const Record& pack);

}  // namespace doubles
