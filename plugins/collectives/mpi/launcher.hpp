// The command line of Open MPI's mpirun.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace mpi {

// As the collective interface's slot.
std::vector<std::string> launcher(int32_t count, const char* host_file);

}  // namespace mpi
