// The processes between the supervisor and the workers of several replicas:
//
//   supervisor -> launcher (mpirun) -> a warden for each replica -> its worker
//
// A launcher tells only that some process failed, and in words of its own. A warden sees how its
// worker ended, and leaves that in the folder of ReplicaFiles.
#pragma once

#include <sys/types.h>

#include <filesystem>

namespace plugbench {

// `PROGRAM internal-launcher PARENT_ID FOLDER` and `PROGRAM internal-warden FOLDER` must call
// these.
inline constexpr const char* launcher_command = "internal-launcher";
inline constexpr const char* warden_command = "internal-warden";

// Becomes the launcher, which is asked to stop when `parent` ends, however it ends.
[[noreturn]] void launcher_main(pid_t parent, const std::filesystem::path& folder);
int warden_main(const std::filesystem::path& folder);

}  // namespace plugbench
