// What a launcher such as mpirun or srun tells each of its processes through the environment.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>

#include "core/base/system/process/environment.hpp"
#include "core/base/text/number.hpp"

namespace plugbench {

struct MpiPlace {
  std::optional<int32_t> rank;
  // Among the processes on this machine. Only Open MPI's launcher tells these.
  std::optional<int32_t> local_rank;
  std::optional<int32_t> local_size;
  std::optional<int32_t> size;  // of all
};

inline MpiPlace read_mpi_place() {
  const auto first_of = [](std::initializer_list<const char*> names) -> std::optional<int32_t> {
    for (const char* name : names) {
      if (const std::optional<int64_t> number = parse_integer(variable(name))) {
        return static_cast<int32_t>(*number);
      }
    }
    return std::nullopt;
  };
  return {first_of({"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}),
          first_of({"OMPI_COMM_WORLD_LOCAL_RANK"}), first_of({"OMPI_COMM_WORLD_LOCAL_SIZE"}),
          first_of({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"})};
}

}  // namespace plugbench
