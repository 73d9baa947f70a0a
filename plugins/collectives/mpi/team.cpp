#include "plugins/collectives/mpi/team.hpp"

#include <mpi.h>

#include <algorithm>
#include <plugbench/error.hpp>
#include <span>

namespace mpi {
namespace {

void check(int status, const char* what) {
  if (status != MPI_SUCCESS) {
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(status, text.data(), &length);
    throw pb::Error(std::string(what) + " failed: " + text.data());
  }
}

// MPI counts in an int. It also allocates scratch in proportion to a sum, and pieces this small
// keep that scratch in cache.
template <class Body>
void in_pieces(int64_t count, const Body& body) {
  constexpr int64_t longest = int64_t{1} << 20;
  for (int64_t first = 0; first < count; first += longest) {
    body(first, static_cast<int>(std::min(longest, count - first)));
  }
}

std::string library_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  check(MPI_Get_library_version(text.data(), &length), "MPI_Get_library_version");
  const std::string version = text.data();
  return version.substr(0, version.find(','));
}

}  // namespace

Team::Team() {
  int provided = 0;
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided), "starting MPI");
  if (provided < MPI_THREAD_SERIALIZED) {
    throw pb::Unsupported("this MPI was built without threads; use another build");
  }
  check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  check(MPI_Comm_rank(MPI_COMM_WORLD, &membership_.rank), "MPI_Comm_rank");
  check(MPI_Comm_size(MPI_COMM_WORLD, &membership_.count), "MPI_Comm_size");
  MPI_Comm machine = MPI_COMM_NULL;
  check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine),
        "finding the replicas on this machine");
  check(MPI_Comm_rank(machine, &membership_.local_rank), "MPI_Comm_rank");
  check(MPI_Comm_size(machine, &membership_.local_count), "MPI_Comm_size");
  check(MPI_Comm_free(&machine), "MPI_Comm_free");
}

void Team::attach(PbDevice device, const pb::Report& report) {
  report.property("mpi", library_version());
  if (device.type == PB_DEVICE_CPU) {
    return;
  }
  if (device.type != PB_DEVICE_CUDA) {
    throw pb::Unsupported("it cannot reach the memory of this kind of device");
  }
  Nccl& nccl = nccl_.emplace();
  report.property("nccl", nccl.version());
  Nccl::Id id = membership_.rank == 0 ? nccl.new_id() : Nccl::Id{};
  broadcast(&id, sizeof(id));
  nccl.join(id, membership_.rank, membership_.count);
}

void Team::leave() {
  if (nccl_) {
    nccl_->leave();
  }
  check(MPI_Finalize(), "ending MPI");
}

void Team::require_sound() const {
  if (nccl_) {
    nccl_->require_sound();
  }
}

void Team::gather(const void* own, uint64_t bytes, void* all) const {
  require_sound();
  const auto count = static_cast<int>(bytes);
  check(MPI_Allgather(own, count, MPI_BYTE, all, count, MPI_BYTE, MPI_COMM_WORLD), "MPI_Allgather");
}

void Team::broadcast(void* data, uint64_t bytes) const {
  require_sound();
  in_pieces(static_cast<int64_t>(bytes), [&](int64_t first, int count) {
    check(MPI_Bcast(static_cast<std::byte*>(data) + first, count, MPI_BYTE, 0, MPI_COMM_WORLD),
          "MPI_Bcast");
  });
}

void Team::exchange(int32_t peer, const void* own, void* theirs, uint64_t bytes) const {
  require_sound();
  in_pieces(static_cast<int64_t>(bytes), [&](int64_t first, int count) {
    check(MPI_Sendrecv(static_cast<const std::byte*>(own) + first, count, MPI_BYTE, peer, 0,
                       static_cast<std::byte*>(theirs) + first, count, MPI_BYTE, peer, 0,
                       MPI_COMM_WORLD, MPI_STATUS_IGNORE),
          "MPI_Sendrecv");
  });
}

void Team::average(float* values, int64_t count, void* stream) const {
  if (nccl_) {
    nccl_->average(values, count, stream);
    return;
  }
  in_pieces(count, [&](int64_t first, int length) {
    check(MPI_Allreduce(MPI_IN_PLACE, values + first, length, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD),
          "MPI_Allreduce");
    const float share = 1 / static_cast<float>(membership_.count);
    for (float& value : std::span(values + first, static_cast<size_t>(length))) {
      value *= share;
    }
  });
}

}  // namespace mpi
