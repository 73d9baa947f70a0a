// Every call names the test's own server with --from.
#include <doctest/doctest.h>
#include <fcntl.h>

#include <csignal>
#include <set>

#include "core/base/system/files/io.hpp"
#include "tests/support/program.hpp"
#include "tests/tools/fetch/server.hpp"

namespace testing {
namespace {

namespace fs = std::filesystem;
using plugbench::read_if_present;
using Names = std::set<std::string>;

Names names_in(const fs::path& folder) {
  Names names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    names.insert(entry.path().filename());
  }
  return names;
}

struct Mirror {
  Mirror() {
    program.environment["no_proxy"] = "*";
    server.serve("/abc.txt", {"abc"});
    server.serve("/million.gz", {million});
  }

  Running start(const std::string& dataset, const std::string& from, const Words& more = {}) {
    Words words{"fetch", dataset, "--from", from, "--plugin-dir", DOWNLOADABLE_DIR};
    words.insert(words.end(), more.begin(), more.end());
    return program.start_call(words);
  }
  Running start() { return start("downloadable", server.address()); }
  void check_failure(const Finished& run, int exit_code, const std::string& phrase) const {
    CAPTURE(run.err);
    CHECK(run.exit_code == exit_code);
    CHECK(contains(run.err, phrase));
    CHECK(run.out.empty());
  }
  // Whether a file here can have no name, which is what survives a kill.
  [[nodiscard]] bool has_nameless_files() const {
    return plugbench::Descriptor(open(root.c_str(), O_TMPFILE | O_WRONLY, 0600)).valid();
  }

  const std::string million = std::string(1'000'000, 'a');
  Server server;
  Program program;
  fs::path root = program.home.path() / "my data/letters";
};

TEST_CASE_FIXTURE(Mirror, "fetch fills the default root and then gets only what is missing") {
  // Some servers call a .gz file an encoding, and it must still be stored as it is.
  server.serve("/million.gz", {"", "302 Found", "Location: /moved\r\n"});
  server.serve("/moved", {million, "200 OK", "Content-Encoding: gzip\r\n"});
  const Finished first = start().wait();
  CAPTURE(first.err);
  CHECK(first.exit_code == 0);
  CHECK(first.out == root.string() + "\n");
  CHECK(names_in(root) == Names{"abc.txt", "million.gz"});
  CHECK(read_if_present(root / "million.gz") == million);
  CHECK_FALSE(contains(first.err, "\r"));

  fs::remove(root / "abc.txt");
  server.requests = 0;
  const Finished second = start("downloadable", server.address() + "/").wait();
  CHECK(second.exit_code == 0);
  CHECK(server.requests == 1);
  CHECK(contains(second.err, "already there"));
  CHECK(read_if_present(root / "abc.txt") == "abc");

  program.shell_setup = "ln -s 'my data/letters' mirror";
  const std::string local = "file://" + (program.home.path() / "mirror").string();
  CHECK(start("downloadable", local, {"--to", "copy"}).wait().exit_code == 0);
  CHECK(names_in(program.home.path() / "copy") == names_in(root));
}

TEST_CASE_FIXTURE(Mirror, "a bad download is named and leaves the folder as it was") {
  const std::string promise = "Content-Length: 1000000\r\n";
  const std::vector<std::pair<Reply, std::string>> faults{
      {{"<html>gone</html>", "404 Not Found"}, "404"},
      {{"<html>log in</html>"}, "it has 19 bytes"},
      {{million.substr(1) + "b"}, "SHA-256"},
      {{million.substr(5000), "200 OK", promise}, "5000 bytes"},
      {{million + "a", "200 OK", "", true}, "longer than"},
      {{"", "302 Found", "Location: /million.gz\r\n"}, "redirects"}};
  for (const auto& [reply, phrase] : faults) {
    server.serve("/million.gz", reply);
    const Finished run = start().wait();
    check_failure(run, 3, phrase);
    CHECK(contains(run.err, server.address() + "/million.gz"));
    CHECK(names_in(root) == Names{"abc.txt"});
  }
}

TEST_CASE_FIXTURE(Mirror, "a file of another content stays, and nothing is downloaded") {
  program.home.write(root / "million.gz", "my only copy");
  check_failure(start().wait(), 2, "million.gz is there, and is not the dataset's");
  CHECK(read_if_present(root / "million.gz") == "my only copy");
  fs::remove(root / "million.gz");
  fs::create_symlink("unmounted", root / "million.gz");
  check_failure(start().wait(), 2, "it is not a file");
  CHECK(server.requests == 0);
}

TEST_CASE_FIXTURE(Mirror, "a disk that takes no more leaves no part of a download") {
  REQUIRE(start().wait().exit_code == 0);
  fs::remove(root / "million.gz");
  program.shell_setup = "ulimit -f 200";
  check_failure(start().wait(), 3, "cannot be stored");
  CHECK(names_in(root) == Names{"abc.txt"});
}

TEST_CASE_FIXTURE(Mirror, "an interrupted fetch leaves no part of a file and no downloader") {
  server.serve("/million.gz", {million.substr(400'000), "200 OK", "", true});
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    if (signal == SIGKILL && !has_nameless_files()) {
      continue;
    }
    CAPTURE(signal);
    Running running = start();
    REQUIRE(soon([&] { return server.stalling.load(); }));
    running.child->send(signal);
    CHECK(running.wait().exit_code == (signal == SIGKILL ? 137 : 130));
    CHECK(soon([&] { return !server.stalling; }));
    CHECK(names_in(root) == Names{"abc.txt"});
  }
}

TEST_CASE_FIXTURE(Mirror, "fetch shows a bar on a terminal while the bytes arrive") {
  const plugbench::Descriptor terminal(posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
  if (!terminal.valid() || unlockpt(terminal.get()) != 0) {
    MESSAGE("SKIPPED: there are no pseudo-terminals here");
    return;
  }
  program.shell_setup = std::string("exec 2>") + ptsname(terminal.get());
  program.environment["TERM"] = "xterm";
  server.serve("/million.gz", {million.substr(500'000), "200 OK", "", true});
  const Running running = start();
  std::string shown;
  const bool half_way = soon([&] {
    shown += plugbench::read_available(terminal);
    return contains(shown, "\r[##########..........] 488.3 KiB of 976.6 KiB  million.gz");
  });
  CAPTURE(shown);
  CHECK(half_way);
}

TEST_CASE_FIXTURE(Mirror, "fetch refuses bad usage before it asks for anything") {
  check_failure(start("downloadble", server.address()).wait(), 2, "did you mean 'downloadable'");
  check_failure(start("synthetic", server.address()).wait(), 2, "declares no files");
  check_failure(start("downloadable", "mirror/folder").wait(), 2, "--from takes");
  CHECK_FALSE(fs::exists(root));
  program.home.write("my data", "a file");
  check_failure(start().wait(), 3, "cannot make the folder");
  CHECK(server.requests == 0);
}

#ifdef HAS_MNIST
TEST_CASE_FIXTURE(Mirror, "fetch mnist keeps only the published files and a run points to it") {
  server.serve("/train-images-idx3-ubyte.gz", {std::string(size_t{9'912'422}, 'x')});
  check_failure(start("mnist", server.address()).wait(), 3, "declares 440fcabf73cc546f");
  root = program.home.path() / ".cache/plugbench/mnist";
  CHECK(names_in(root).empty());
  const Finished run = program.run("{model: fcn5, dataset: mnist, device: reference}");
  CHECK(contains(run.error(0), "plugbench fetch mnist"));
  CHECK(contains(run.error(0), root));
}
#endif

TEST_CASE("the program that workers run does not link libcurl") {
  const auto links_curl = [](const std::string& file) {
    Program program;
    const plugbench::Descriptor out =
        plugbench::open_file(program.home.path() / "out", O_WRONLY | O_CREAT);
    Running running{
        std::make_unique<plugbench::Child>(plugbench::Launch{
            file, {}, {{"LD_TRACE_LOADED_OBJECTS", "1"}}, {{STDOUT_FILENO, out.get()}}}),
        program.home.path() / "out"};
    return contains(running.wait().out, "libcurl");
  };
  CHECK(links_curl(PLUGBENCH_BINARY_DIR "/libexec/plugbench-download"));
  CHECK_FALSE(links_curl(PLUGBENCH_BINARY_DIR "/bin/plugbench"));
}

}  // namespace
}  // namespace testing
