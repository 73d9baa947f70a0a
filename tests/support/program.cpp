#include "tests/support/program.hpp"

#include <fcntl.h>

#include "core/base/system/files/io.hpp"
#include "core/base/text/strings.hpp"

namespace testing {

std::string Finished::statuses() const {
  std::string text;
  for (const Json& one : results.at("cases")) {
    text.append(text.empty() ? "" : " ").append(one.at("status").get<std::string>());
  }
  return text;
}

std::string Finished::error(size_t index) const {
  return at(index).at("error").get<std::string>();
}

Finished Running::wait() {
  while (!child->poll()) {
    usleep(2000);
  }
  const plugbench::Exit exit = child->kill();
  Finished finished{exit.signal != 0 ? 128 + exit.signal : exit.code,
                    plugbench::read_if_present(out), plugbench::read_if_present(err), folder};
  if (!folder.empty() && std::filesystem::exists(folder / "results.json")) {
    finished.results = Json::parse(std::ifstream(folder / "results.json"));
  }
  return finished;
}

Program::Program()
    : environment{{"HOME", home.path()},
                  {"XDG_CACHE_HOME", home.path() / "cache"},
                  {"XDG_DATA_HOME", home.path() / "data"}} {}

Running Program::start_call(const Words& arguments) {
  const std::filesystem::path probes = PLUGBENCH_BINARY_DIR "/tests/cache";
  const std::filesystem::path cache = home.path() / "cache";
  if (!starts_with_empty_cache && calls_ == 0 && exists(probes) && !exists(cache)) {
    copy(probes, cache, std::filesystem::copy_options::recursive);
  }
  const std::string stem = home.path() / ("call-" + std::to_string(++calls_));
  Running running{nullptr, stem + ".out", stem + ".err"};
  Words words{"-c",
              "unset OMP_NUM_THREADS OMP_WAIT_POLICY GOMP_SPINCOUNT;"
              "unset PLUGBENCH_PLUGIN_PATH PLUGBENCH_PROBE_SECONDS;"
              "ulimit -c 0; cd \"$0\" && " +
                  shell_setup + " && exec env \"$@\"",
              home.path()};
  for (const auto& [name, value] : environment) {
    words.emplace_back(name).append("=").append(value);
  }
  words.emplace_back(PLUGBENCH_BINARY_DIR "/bin/plugbench");
  words.insert(words.end(), arguments.begin(), arguments.end());
  const plugbench::Descriptor out = plugbench::open_file(running.out, O_WRONLY | O_CREAT);
  const plugbench::Descriptor err = plugbench::open_file(running.err, O_WRONLY | O_CREAT);
  running.child = std::make_unique<plugbench::Child>(plugbench::Launch{
      "/bin/sh", words, {}, {{STDOUT_FILENO, out.get()}, {STDERR_FILENO, err.get()}}});
  return running;
}

Running Program::start_run(const std::string& experiment, const Words& arguments) {
  const std::string number = std::to_string(calls_ + 1);
  const std::filesystem::path folder = home.path() / ("out-" + number);
  Words words{"run", home.write("experiment-" + number + ".yaml", experiment), "--out", folder};
  words.insert(words.end(), arguments.begin(), arguments.end());
  Running running = start_call(words);
  running.folder = folder;
  return running;
}

std::string test_plugin_folder(const std::string& name) {
  return std::filesystem::canonical(PLUGBENCH_BINARY_DIR "/tests/plugins/" + name);
}

bool contains(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

std::string without_line_breaks(const std::string& text) {
  std::string joined;
  for (const std::string& line : plugbench::split(text, "\n")) {
    joined.append(plugbench::trimmed(line)).append(" ");
  }
  return joined;
}

}  // namespace testing
