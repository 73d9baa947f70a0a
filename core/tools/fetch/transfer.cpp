#include "core/tools/fetch/transfer.hpp"

#include <unistd.h>

#include "core/base/formats/json.hpp"
#include "core/base/system/process/child.hpp"

namespace plugbench {

std::vector<Transfer> run_downloads(const std::filesystem::path& program,
                                    const std::vector<DownloadRequest>& requests,
                                    const Signals& signals, std::optional<int> descriptor,
                                    const std::function<void()>& on_tick) {
  Launch launch{program.parent_path().parent_path() / "libexec/plugbench-download",
                {std::to_string(getpid())}};
  if (!std::filesystem::exists(launch.program)) {
    throw std::runtime_error(launch.program.string() +
                             " is missing; build plugbench with libcurl 7.85 or later");
  }
  if (descriptor) {
    launch.descriptors[STDOUT_FILENO] = *descriptor;
  }
  std::vector<Launch> launches(requests.size(), launch);
  for (size_t i = 0; i < requests.size(); ++i) {
    launches[i].environment[download_variable] = encode_message(requests[i]);
  }
  const auto now_and_then = [&, next_seconds = 0.0]() mutable {
    if (on_tick && now_seconds() >= next_seconds) {
      next_seconds = now_seconds() + 0.1;
      on_tick();
    }
  };
  // The downloader gives up on a stalled transfer by itself.
  constexpr double no_time_limit = std::numeric_limits<double>::infinity();
  std::vector<Transfer> transfers;
  for (const Captured& child : run_and_capture(launches, signals, no_time_limit, now_and_then)) {
    const Exit exit = child.exit.value_or(Exit{.signal = SIGKILL});
    transfers.push_back(exit.clean() ? decode_message<Transfer>(child.answer)
                                     : Transfer{.fault = "the downloader " + describe(exit) +
                                                         output_tail(child.output)});
  }
  return transfers;
}

}  // namespace plugbench
