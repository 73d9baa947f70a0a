#include "core/tools/fetch/transfer.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "core/base/text/number.hpp"
#include "core/base/text/strings.hpp"

namespace plugbench {
namespace {

// The downloader gives up on a stalled transfer by itself.
constexpr double no_time_limit = std::numeric_limits<double>::infinity();

std::vector<Response> read_responses(const std::string& lines) {
  std::vector<Response> responses;
  for (const std::string& line : split(lines, "\r\n")) {
    if (line.starts_with("HTTP/")) {
      const std::string code = line.substr(line.find(' ') + 1, 3);
      responses.push_back({static_cast<int>(parse_integer(code).value_or(0))});
    } else if (const size_t colon = line.find(':');
               colon != std::string::npos && !responses.empty()) {
      responses.back().headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
    }
  }
  return responses;
}

Transfer read_transfer(const Captured& child) {
  const Exit exit = child.exit.value_or(Exit{.signal = SIGKILL});
  return {read_responses(child.answer),
          exit.clean()           ? ""
          : child.output.empty() ? "the downloader " + describe(exit)
                                 : child.output,
          exit.code == wrong_range_exit_code};
}

}  // namespace

std::string Transfer::header(const std::string& name) const {
  for (const Response& response : responses) {
    if (const auto found = response.headers.find(name); found != response.headers.end()) {
      return found->second;
    }
  }
  return "";
}

Downloader::Downloader(const std::filesystem::path& program, std::string token,
                       double longest_silence_seconds)
    : program_(program.parent_path().parent_path() / "libexec/plugbench-download"),
      token_(std::move(token)),
      longest_silence_seconds_(longest_silence_seconds) {}

Launch Downloader::launch_for(const std::string& url) const {
  constexpr double day_seconds = 86400;
  if (!std::filesystem::exists(program_)) {
    throw std::runtime_error(program_.string() +
                             " is missing; build plugbench with libcurl 7.85 or later");
  }
  const long seconds = std::lround(std::clamp(longest_silence_seconds_, 1.0, day_seconds));
  return {.program = program_,
          .arguments = {std::to_string(getpid()), url, std::to_string(seconds)},
          .environment = {{download_token_variable, token_}}};
}

std::vector<Transfer> Downloader::head(const std::vector<std::string>& urls) const {
  std::vector<Launch> launches(urls.size());
  std::ranges::transform(urls, launches.begin(),
                         [this](const std::string& url) { return launch_for(url); });
  std::vector<Transfer> transfers(urls.size());
  std::ranges::transform(run_and_capture(launches, Signals(), no_time_limit), transfers.begin(),
                         read_transfer);
  return transfers;
}

Transfer Downloader::get(const std::string& url, int64_t first_byte, int64_t total_bytes,
                         int descriptor, const Signals& signals,
                         const std::function<void()>& on_tick) const {
  Launch launch = launch_for(url);
  launch.arguments.insert(launch.arguments.end(),
                          {std::to_string(first_byte), std::to_string(total_bytes)});
  launch.descriptors = {{STDOUT_FILENO, descriptor}};
  const auto now_and_then = [&, next_seconds = 0.0]() mutable {
    if (now_seconds() >= next_seconds) {
      next_seconds = now_seconds() + 0.1;
      on_tick();
    }
  };
  return read_transfer(run_and_capture(launch, signals, no_time_limit, now_and_then));
}

}  // namespace plugbench
