// Runs the downloader, which is a program of its own so that libcurl is not in plugbench's workers,
// whose peak memory is a published result.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/system/process/signals.hpp"

namespace plugbench {

// The downloader finds its request in this variable, since anyone can read a process's arguments.
inline constexpr const char* download_variable = "PLUGBENCH_DOWNLOAD";

struct DownloadRequest {
  std::string url;
  // The file's whole size, past which nothing is written. None asks for the headers alone, and
  // stops at a redirect that gives the size of the file behind it, in X-Linked-Size.
  std::optional<int64_t> total_bytes;
  int64_t first_byte = 0;
  std::string token;  // goes only to the scheme, host and port of `url`, and is in no Transfer
  double longest_silence_seconds = 30;
};

struct Transfer {
  long status = 0;                             // of the last response; 0 if none came
  std::map<std::string, std::string> headers;  // of all responses, by their names in lower case
  std::string fault;                           // empty if all went well
  bool wrong_range = false;                    // the bytes that came are not those asked for

  [[nodiscard]] std::string header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }
};

// Makes a few requests at a time. `program` is plugbench itself. The bytes go to `descriptor`, and
// `on_tick` is called ten times a second. Throws Interrupted, and std::runtime_error if the
// downloader was not built.
std::vector<Transfer> run_downloads(const std::filesystem::path& program,
                                    const std::vector<DownloadRequest>& requests,
                                    const Signals& signals, std::optional<int> descriptor = {},
                                    const std::function<void()>& on_tick = {});

}  // namespace plugbench
