// NCCL, loaded when it is first needed, so that a machine without it can run replicas on its CPUs.
// This is the part of its ABI that we use; tests/replicas checks it against NCCL's header.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace mpi {

class Nccl {
 public:
  static constexpr const char* library_name = "libnccl.so.2";
  static constexpr int float32 = 7;
  static constexpr int mean = 4;
  // What the members of one communicator must share.
  struct Id {
    std::array<char, 128> bytes;
  };

  // Throws pb::Unsupported if the library is not there.
  Nccl();

  [[nodiscard]] std::string version() const;
  [[nodiscard]] Id new_id() const;
  // On this thread's current device. Waits for the others.
  void join(const Id& id, int32_t rank, int32_t count);
  void average(float* values, int64_t count, void* stream) const;
  void leave();

 private:
  template <class... Parameters>
  void call(const char* name, Parameters... arguments) const;

  void* library_;
  void* communicator_ = nullptr;
};

}  // namespace mpi
