#include "plugins/collectives/mpi/launcher.hpp"

#include <dlfcn.h>
#include <mpi.h>
#include <unistd.h>

#include <filesystem>
#include <string_view>

namespace mpi {
namespace {

namespace fs = std::filesystem;

// The one that came with the library in use, since another version could not start it. Given by
// its full path, it also finds its own files on the other machines.
std::string find_mpirun() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&MPI_Init_thread), &library) != 0) {
    std::error_code ignored;
    fs::path folder = fs::canonical(library.dli_fname, ignored).parent_path();
    // Beside lib, or beside lib/x86_64-linux-gnu.
    for (int level = 0; level < 2 && !folder.empty(); ++level) {
      folder = folder.parent_path();
      if (const fs::path file = folder / "bin/mpirun"; access(file.c_str(), X_OK) == 0) {
        return file;
      }
    }
  }
  return "mpirun";
}

// Open MPI's own variables travel unasked.
bool travels(std::string_view name) {
  return name == "LD_LIBRARY_PATH" || name.starts_with("NCCL_") || name.starts_with("OMP_") ||
         name.starts_with("ONEDNN_") || name.starts_with("CUDNN_");
}

}  // namespace

std::vector<std::string> launcher(int32_t count, const char* host_file) {
  // The replicas divide each machine's cores among themselves.
  std::vector<std::string> words{find_mpirun(), "--allow-run-as-root", "--bind-to", "none",
                                 "--map-by",    "node:OVERSUBSCRIBE"};
  const auto unless_set = [&](const std::string& parameter, const char* value) {
    if (std::getenv(("OMPI_MCA_" + parameter).c_str()) == nullptr) {
      words.insert(words.end(), {"--mca", parameter, value});
    }
  };
  // A replica's exchange shares its cores with its backward pass, and must not spin on them.
  unless_set("mpi_yield_when_idle", "1");
  if (host_file == nullptr) {
    words.insert(words.end(), {"--host", "localhost:" + std::to_string(count)});
    unless_set("pml", "ob1");
    unless_set("btl", "self,sm");
  } else {
    words.insert(words.end(), {"--hostfile", host_file});
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string_view variable(*entry);
      if (const std::string name(variable.substr(0, variable.find('='))); travels(name)) {
        words.insert(words.end(), {"-x", name});
      }
    }
  }
  words.insert(words.end(), {"-n", std::to_string(count)});
  return words;
}

}  // namespace mpi
