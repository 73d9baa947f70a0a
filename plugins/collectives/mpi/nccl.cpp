#include "plugins/collectives/mpi/nccl.hpp"

#include <dlfcn.h>

#include <format>
#include <plugbench/error.hpp>
#include <utility>

namespace mpi {

template <class... Parameters>
void Nccl::call(const char* name, Parameters... arguments) const {
  const auto function = reinterpret_cast<int (*)(Parameters...)>(dlsym(library_, name));
  const auto text_of =
      reinterpret_cast<const char* (*)(int)>(dlsym(library_, "ncclGetErrorString"));
  if (function == nullptr || text_of == nullptr) {
    throw pb::Unsupported(std::format("this {} lacks {}; install NCCL 2", library_name, name));
  }
  if (const int status = function(arguments...); status != 0) {
    throw pb::Error(
        std::format("{} failed: {}; NCCL_DEBUG=WARN tells more", name, text_of(status)));
  }
}

// The library is never unloaded, because it leaves threads behind.
Nccl::Nccl() : library_(dlopen(library_name, RTLD_NOW | RTLD_LOCAL)) {
  if (library_ == nullptr) {
    throw pb::Unsupported(std::format(
        "replicas on GPUs need NCCL: {}; install it, and put its folder in LD_LIBRARY_PATH",
        dlerror()));
  }
}

std::string Nccl::version() const {
  int code = 0;
  call("ncclGetVersion", &code);
  const int major_unit = code < 10'000 ? 1000 : 10'000;  // it changed with 2.9
  return std::format("{}.{}.{}", code / major_unit, code % major_unit / 100, code % 100);
}

Nccl::Id Nccl::new_id() const {
  Id id{};
  call("ncclGetUniqueId", &id);
  return id;
}

void Nccl::join(const Id& id, int32_t rank, int32_t count) {
  call("ncclCommInitRank", &communicator_, count, id, rank);
}

void Nccl::average(float* values, int64_t count, void* stream) const {
  call("ncclAllReduce", static_cast<const void*>(values), static_cast<void*>(values),
       static_cast<size_t>(count), float32, mean, communicator_, stream);
}

void Nccl::leave() {
  call("ncclCommDestroy", std::exchange(communicator_, nullptr));
}

}  // namespace mpi
