#include "core/run/replica_files.hpp"

#include <sstream>

#include "core/process/files.hpp"

namespace plugbench {

ReplicaFiles::ReplicaFiles(const std::filesystem::path& folder, int32_t rank)
    : WorkerFiles(folder / std::to_string(rank)),
      verdict(folder / (std::to_string(rank) + ".exit")) {}

void ReplicaFiles::write(const Verdict& found) const {
  std::ostringstream text;
  text << found.exit.code << ' ' << found.exit.signal << ' ' << found.out_of_memory << ' '
       << found.stopped << ' ' << found.host << '\n';
  replace_file(verdict, text.str(), Durability::process_crash);
}

std::optional<Verdict> ReplicaFiles::read_verdict() const {
  std::istringstream text(read_if_present(verdict));
  Verdict found;
  if (!(text >> found.exit.code >> found.exit.signal >> found.out_of_memory >> found.stopped)) {
    return std::nullopt;
  }
  text >> found.host;
  return found;
}

}  // namespace plugbench
