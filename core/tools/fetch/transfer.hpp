// Runs the downloader, which is a program of its own, and reads what it answers.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/base/system/process/child.hpp"

namespace plugbench {

// The token comes in this variable, since anyone can read a process's arguments.
inline constexpr const char* download_token_variable = "PLUGBENCH_DOWNLOAD_TOKEN";
// The downloader's exit code when the bytes that came do not fit the range that was asked for.
inline constexpr int wrong_range_exit_code = 2;

struct Response {
  int status = 0;
  std::map<std::string, std::string> headers;  // by their names in lower case
};

struct Transfer {
  std::vector<Response> responses;  // of each redirect, and then the last
  std::string fault;                // empty if all went well
  bool wrong_range = false;

  // Of the last response; 0 if none came.
  [[nodiscard]] int status() const { return responses.empty() ? 0 : responses.back().status; }
  // From the first response that has it, or else empty.
  [[nodiscard]] std::string header(const std::string& name) const;
};

// Its calls throw Interrupted, and std::runtime_error if the program was not built.
class Downloader {
 public:
  // `program` is plugbench itself. A token goes only to the scheme, host and port of a call's URL.
  explicit Downloader(const std::filesystem::path& program, std::string token = "",
                      double longest_silence_seconds = 30);

  // Asks for the headers alone, a few URLs at a time. It leaves a redirect unfollowed if that gives
  // the size of the file behind it, in X-Linked-Size.
  [[nodiscard]] std::vector<Transfer> head(const std::vector<std::string>& urls) const;

  // Writes a file of at most `total_bytes` to `descriptor`, from `first_byte` on. Calls `on_tick`
  // ten times a second.
  [[nodiscard]] Transfer get(const std::string& url, int64_t first_byte, int64_t total_bytes,
                             int descriptor, const Signals& signals,
                             const std::function<void()>& on_tick) const;

 private:
  [[nodiscard]] Launch launch_for(const std::string& url) const;

  std::filesystem::path program_;
  std::string token_;
  double longest_silence_seconds_;
};

}  // namespace plugbench
