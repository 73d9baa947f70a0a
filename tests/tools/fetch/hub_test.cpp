// Every call goes to the test's own server, which answers as the Hugging Face hub does.
#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/file.h>

#include <csignal>

#include "core/base/system/files/fingerprint.hpp"
#include "core/base/text/strings.hpp"
#include "tests/support/program.hpp"
#include "tests/tools/fetch/server.hpp"

namespace testing {
namespace {

namespace fs = std::filesystem;
using plugbench::read_if_present;

struct Hub {
  Hub() {
    for (const char* name : {"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN",
                             "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_OFFLINE",
                             "TRANSFORMERS_OFFLINE", "HF_HUB_DISABLE_IMPLICIT_TOKEN"}) {
      program.environment[name] = "";
    }
    program.environment["no_proxy"] = "*";
    program.environment["HF_ENDPOINT"] = hub.address() + "/";
    offer("config.json", "hello\n", hello_git_id);
    describe("main", "config.json", 6, hello_git_id, commit);
    offer_large("model.safetensors", million, million_sha256);
  }

  [[nodiscard]] std::string path_of(const std::string& file) const {
    return "/me/tiny/resolve/" + commit + "/" + file;
  }
  void describe(const std::string& revision, const std::string& file, size_t bytes,
                const std::string& etag, const std::string& commit_id) {
    hub.serve("HEAD /me/tiny/resolve/" + revision + "/" + file,
              {"", "200 OK",
               "ETag: W/\"" + etag + "\"\r\nX-Repo-Commit: " + commit_id +
                   "\r\nContent-Length: " + std::to_string(bytes) + "\r\n"});
  }
  void offer(const std::string& file, const std::string& content, const std::string& etag) {
    describe(commit, file, content.size(), etag, commit);
    hub.serve(path_of(file), {content});
  }
  // Behind a redirect to another port, which answers only GET.
  void offer_large(const std::string& file, const std::string& content, const std::string& etag) {
    hub.serve(path_of(file), {"", "302 Found",
                              "Location: " + storage.address() + "/" + etag +
                                  "\r\nX-Linked-Etag: \"" + etag + "\"\r\nX-Linked-Size: " +
                                  std::to_string(content.size()) + "\r\nContent-Length: 0\r\n"});
    storage.serve("GET /" + etag, {.body = content, .takes_ranges = true});
  }
  void offer_index(const std::string& second_shard) {
    const std::string index =
        Json{{"weight_map",
              {{"a", "one.safetensors"}, {"b", second_shard}, {"c", "one.safetensors"}}}}
            .dump();
    hub.serve(path_of("model.safetensors"), {"", "404 Not Found"});
    offer("model.safetensors.index.json", index, plugbench::sha256_of_text(index));
    offer_large("one.safetensors", million, million_sha256);
  }

  Running start(const Words& words = {"me/tiny"}) {
    Words all{"fetch"};
    all.insert(all.end(), words.begin(), words.end());
    return program.start_call(all);
  }
  Finished succeed(const Words& words = {"me/tiny"}) {
    Finished run = start(words).wait();
    CAPTURE(run.err);
    CHECK(run.exit_code == 0);
    CHECK(run.out == snapshot.string() + "\n");
    return run;
  }
  Finished fail(int exit_code, const std::string& phrase, const Words& words = {"me/tiny"}) {
    Finished run = start(words).wait();
    CAPTURE(run.err);
    CHECK(run.exit_code == exit_code);
    CHECK(contains(run.err, phrase));
    CHECK_FALSE(fs::exists(folder / "refs"));
    CHECK_FALSE(fs::exists(snapshot));
    return run;
  }
  static int count(const Words& requests, const std::string& part) {
    return static_cast<int>(std::ranges::count_if(
        requests, [&](const std::string& request) { return contains(request, part); }));
  }

  // As `git hash-object` and FIPS 180 give them.
  const std::string hello_git_id = "ce013625030ba8dba906f756967f9e9ca394464a";
  const std::string abc_sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
  const std::string million_sha256 =
      "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0";
  const std::string million = std::string(1'000'000, 'a');
  const std::string commit = "0123456789abcdef0123456789abcdef01234567";
  Server hub;
  Server storage;
  Program program;
  fs::path cache = program.home.path() / "cache/huggingface/hub";
  fs::path folder = cache / "models--me--tiny";
  fs::path snapshot = folder / "snapshots" / commit;
  fs::path blob = folder / "blobs" / million_sha256;
  fs::path partial = blob.string() + ".incomplete";
};

TEST_CASE_FIXTURE(Hub, "a model goes into the hub's cache once and a damaged blob is replaced") {
  offer("tokenizer.json", "abc", "no-hash");
  offer("pytorch_model.bin", "abc", abc_sha256);
  CHECK(contains(succeed().err, "checked by size alone"));
  CHECK(read_if_present(folder / "refs/main") == commit);
  CHECK(fs::read_symlink(snapshot / "config.json") == "../../blobs/" + hello_git_id);
  CHECK(fs::read_symlink(snapshot / "model.safetensors") == "../../blobs/" + million_sha256);
  CHECK(read_if_present(snapshot / "model.safetensors") == million);
  CHECK(read_if_present(snapshot / "tokenizer.json") == "abc");
  CHECK(count(hub.take_log(), "pytorch_model.bin") == 0);

  describe("refs%2Fpr%2F3", "config.json", 6, hello_git_id, commit);
  succeed({"me/tiny@refs/pr/3"});
  CHECK(read_if_present(folder / "refs/refs/pr/3") == commit);
  CHECK(count(hub.take_log(), "GET ") == 0);

  program.home.write(blob, million.substr(1) + "b");
  succeed({"me/tiny@" + commit});
  CHECK(read_if_present(snapshot / "model.safetensors") == million);
  CHECK_FALSE(fs::exists(folder / "refs" / commit));

  program.environment["HF_HUB_OFFLINE"] = "1";
  hub.requests = 0;
  succeed();
  fs::remove(blob);
  CHECK(contains(start().wait().err, "HF_HUB_OFFLINE"));
  CHECK(hub.requests == 0);
}

TEST_CASE_FIXTURE(Hub, "a sharded model comes with its index which may name only safetensors") {
  for (const char* name : {"../../../out.safetensors", "/tmp/out.safetensors", "pytorch_model.bin",
                           "a\nb.safetensors"}) {
    offer_index(name);
    fail(3, "file within the folder of the index");
  }
  offer_index("more/t w#o.safetensors");
  fail(3, "does not have it");
  CHECK(storage.requests == 0);
  offer_large("more/t%20w%23o.safetensors", "abc", abc_sha256);
  succeed();
  CHECK(read_if_present(snapshot / "one.safetensors") == million);
  CHECK(read_if_present(snapshot / "more/t w#o.safetensors") == "abc");
  CHECK(fs::exists(snapshot / "model.safetensors.index.json"));
}

TEST_CASE_FIXTURE(Hub, "a model's download goes on where Ctrl-C or the network ended it") {
  storage.serve("GET /" + million_sha256, {million.substr(700'000)});
  fail(3, "run the same command again");
  CHECK(fs::file_size(partial) == 300'000);

  storage.serve("GET /" + million_sha256,
                {.body = million.substr(400'000), .stalls = true, .takes_ranges = true});
  Running running = start();
  REQUIRE(soon([&] { return fs::file_size(partial) == 600'000; }));
  running.child->send(SIGINT);
  CHECK(running.wait().exit_code == 130);
  CHECK(soon([&] { return !storage.stalling; }));
  CHECK_FALSE(fs::exists(snapshot));

  offer_large("model.safetensors", million, million_sha256);
  storage.take_log();
  CHECK(contains(succeed().err, "resumed at"));
  const Words requests = storage.take_log();
  CHECK(requests.size() == 1);
  CHECK(count(requests, "Range: bytes=600000-") == 1);
  CHECK(read_if_present(blob) == million);
  CHECK_FALSE(fs::exists(partial));
}

TEST_CASE_FIXTURE(Hub,
                  "a kept part that is wrong or that the server cannot go on from is dropped") {
  for (const auto& [kept, takes_ranges] : std::vector<std::pair<std::string, bool>>{
           {"aaba", true}, {million + "a", true}, {million.substr(1) + "b", true}, {"aa", false}}) {
    storage.serve("GET /" + million_sha256, {.body = million, .takes_ranges = takes_ranges});
    fs::remove(blob);
    program.home.write(partial, kept);
    CHECK_FALSE(contains(succeed().err, "resumed"));
    CHECK(read_if_present(blob) == million);
  }
}

TEST_CASE_FIXTURE(Hub, "a model's file with other content than the hub describes is not kept") {
  for (const auto& [content, phrase] : std::vector<std::pair<std::string, std::string>>{
           {million.substr(1) + "b", "SHA-256"}, {million + "a", "longer than"}}) {
    storage.serve("GET /" + million_sha256, {content});
    fail(3, phrase);
    CHECK_FALSE(fs::exists(blob));
    CHECK_FALSE(fs::exists(partial));
  }
  fs::remove_all(folder);
  offer("config.json", "jello\n", hello_git_id);
  fail(3, "SHA-1");
}

TEST_CASE_FIXTURE(Hub, "a model's download waits for the lock that huggingface_hub takes") {
  const fs::path lock_file =
      program.home.write(cache / ".locks/models--me--tiny" / (million_sha256 + ".lock"), "");
  plugbench::Descriptor lock = plugbench::open_file(lock_file, O_RDWR);
  REQUIRE(flock(lock.get(), LOCK_EX) == 0);
  std::array<Running, 2> both{start(), start()};
  for (const Running& running : both) {
    REQUIRE(soon([&] { return contains(read_if_present(running.err), "config.json"); }));
  }
  usleep(300'000);
  CHECK(storage.requests == 0);
  lock = plugbench::Descriptor();
  for (Running& running : both) {
    CHECK(running.wait().exit_code == 0);
  }
  CHECK(storage.requests == 1);
  CHECK(read_if_present(snapshot / "model.safetensors") == million);
}

TEST_CASE_FIXTURE(Hub, "the token goes to the hub alone and into no file or message") {
  const std::string secret = "hf_notForOthers";
  const std::string header = "Authorization: Bearer " + secret + "\r\n";
  program.environment["HF_TOKEN"] = secret + "\r\nX-Other: 1";
  CHECK_FALSE(contains(fail(2, "HF_TOKEN holds").err, secret));
  CHECK(hub.requests == 0);

  program.environment["HF_TOKEN"] = secret;
  hub.serve(path_of("vocab.txt"), {"", "403 Forbidden", "X-Error-Message: " + secret + "?\r\n"});
  CHECK_FALSE(contains(fail(3, "Check that your token").err, secret));

  offer("vocab.txt", "abc", secret);  // an etag becomes a file's name
  CHECK_FALSE(contains(fail(3, "cannot name a file").err, secret));

  Server same_port(2,
                   static_cast<uint16_t>(std::stoi(plugbench::split(hub.address(), ":").back())));
  hub.serve("HEAD " + path_of("vocab.txt"),
            {"", "307 Moved", "Location: " + same_port.address() + "/elsewhere\r\n"});
  hub.serve(path_of("merges.txt"), {"", "307 Moved", "Location: /renamed\r\n"});
  hub.take_log();
  succeed();
  const Words requests = hub.take_log();
  CHECK(count(requests, "/renamed") == 1);
  CHECK(count(requests, header) == std::ssize(requests));
  for (Server* other : {&storage, &same_port}) {
    CHECK(other->requests == 1);
    CHECK(count(other->take_log(), secret) == 0);
  }
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(program.home.path())) {
    CHECK_FALSE(contains(entry.path().string() + read_if_present(entry.path()), secret));
  }

  program.environment["HF_TOKEN"] = "0";  // as a mirror's users set it; the commit id holds it too
  succeed();

  program.environment["HF_TOKEN"] = "";
  program.home.write("cache/huggingface/token", "\xEF\xBB\xBF" + secret + "\r\n");
  succeed();
  CHECK(count(hub.take_log(), header) > 0);
  program.environment["HF_ENDPOINT"] = storage.address();
  succeed({"me/tiny", "--from", hub.address()});
  CHECK(count(hub.take_log(), "Authorization") == 0);
}

TEST_CASE_FIXTURE(Hub, "a model that cannot be had is explained before anything is downloaded") {
  describe(commit, "model.safetensors", size_t{1} << 46U, million_sha256, commit);
  fail(3, "free space");
  describe(commit, "model.safetensors", 3, "../../out", commit);
  fail(3, "cannot name a file");
  hub.serve("HEAD " + path_of("model.safetensors"), {"", "404 Not Found"});
  fail(2, "has neither");
  offer("pytorch_model.bin", "abc", abc_sha256);
  fail(2, "save_pretrained");
  describe("main", "config.json", 6, hello_git_id, "../../../out");
  fail(3, "wrong commit id");

  for (const auto& [reply, phrase] : std::vector<std::pair<Reply, std::string>>{
           {{"", "401 Unauthorized"}, "Set HF_TOKEN"},
           {{"", "403 Forbidden", "X-Error-Code: GatedRepo\r\n"}, "accept its terms"},
           {{"", "404 Not Found"}, "was not found"},
           {{"", "404 Not Found", "X-Error-Code: RevisionNotFound\r\n"}, "no revision 'main'"},
           {{"", "200 OK"}, "login page"},
           {{"", "503 Busy"}, "Try again later"}}) {
    hub.serve("HEAD /me/tiny/resolve/main/config.json", reply);
    fail(3, phrase);
  }
  for (const char* name : {"../tiny", "me/tiny@../x", "a/b/c", "me/ti--ny", "me/tiny@"}) {
    fail(2, "write OWNER/NAME", {name});
  }
  fail(2, "write OWNER/NAME", {"tiny"});
  fail(2, "HF_HUB_CACHE", {"me/tiny", "--to", "here"});
  CHECK(count(hub.take_log(), "GET ") == 0);
  CHECK_FALSE(fs::exists(cache));

  // A socket that is ours, and does not listen.
  const plugbench::Descriptor closed(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  program.environment["HF_ENDPOINT"] = "http://me:password@" + bind_to_loopback(closed);
  CHECK_FALSE(contains(fail(3, "Check the network").err, "password"));
}

TEST_CASE_FIXTURE(Hub, "the cache is found from the variables in huggingface_hub's order") {
  program.environment["PLACE"] = program.home.path() / "place";
  for (const auto& [name, value, expected] : std::vector<std::array<const char*, 3>>{
           {"XDG_CACHE_HOME", "", ".cache/huggingface/hub"},
           {"HF_HOME", "~/hf", "hf/hub"},
           {"HUGGINGFACE_HUB_CACHE", "$PLACE/old", "place/old"},
           {"HF_HUB_CACHE", "${PLACE}/$UNSET_PLACE", "place/$UNSET_PLACE"}}) {
    program.environment[name] = value;
    snapshot = program.home.path() / expected / "models--me--tiny/snapshots" / commit;
    succeed();
  }
}

}  // namespace
}  // namespace testing
