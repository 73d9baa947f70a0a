#include <sys/resource.h>

#include <numeric>
#include <plugbench/random.hpp>

#include "core/base/formats/data_hash.hpp"
#include "tests/base/formats/safetensors_bytes.hpp"
#include "tests/datasets/open_dataset.hpp"
#include "tests/support/refusal.hpp"
#include "tests/support/temporary_folder.hpp"

namespace {

using testing::bytes_of;
using testing::OpenDataset;
using Ids = std::vector<int64_t>;

template <class Stored>
std::string counting(Stored first, size_t count) {
  std::vector<Stored> ids(count);
  std::iota(ids.begin(), ids.end(), first);
  return bytes_of(ids);
}

std::string llm_c_header(int32_t magic, int32_t version, int32_t count) {
  std::vector<int32_t> header{magic, version, count};
  header.resize(256);
  return bytes_of(header);
}

// For a language model that reads 3 tokens at a time.
struct TokenFiles {
  testing::TemporaryFolder folder;
  pb::Options options;
  int64_t vocabulary = 200000;

  void write(const std::string& bytes) {
    options.set("path", folder.write("data.bin", bytes).string());
  }
  OpenDataset open(int32_t split = PB_SPLIT_TRAIN) {
    return {"tokens",
            {.options = options,
             .split = split,
             .usual_shape = {3},
             .usual_fields = {{"input", pb::int64, {3}, vocabulary}}}};
  }
  void check_refused(const std::string& bytes, const std::string& cause) {
    write(bytes);
    testing::check_refusal([this] { open(); }, {"data.bin: ", cause});
  }
};

TEST_CASE_FIXTURE(TokenFiles, "each form of token file gives windows and their next tokens") {
  for (const auto& [bytes, first] :
       {std::pair{counting<uint16_t>(65000, 9), int64_t{65000}},
        {llm_c_header(20240520, 1, 9) + counting<uint16_t>(40, 9), 40},
        {llm_c_header(20240801, 7, 7) + counting<uint32_t>(128000, 7), 128000}}) {
    write(bytes);
    const OpenDataset dataset = open();
    CHECK(dataset.info().length == 2);
    CHECK(dataset.info().fields.at(1).classes == vocabulary);
    const testing::Batch batch = dataset.fill({1, 0});
    CHECK(batch.values<int64_t>(0) ==
          Ids{first + 3, first + 4, first + 5, first, first + 1, first + 2});
    CHECK(batch.values<int64_t>(1) ==
          Ids{first + 4, first + 5, first + 6, first + 1, first + 2, first + 3});
  }
  write(counting<uint16_t>(0, 20001));
  options.set("sequence_length", 20000);
  CHECK(open().fill_all().fields.at(1) == [](const std::string& bytes) {
    return std::vector(bytes.begin(), bytes.end());
  }(counting<int64_t>(1, 20000)));
}

TEST_CASE_FIXTURE(TokenFiles,
                  "a folder or a pattern of token shards is read in order and by split") {
  folder.write("web_train_02.bin", llm_c_header(20240520, 1, 4) + counting<uint16_t>(20, 4));
  folder.write("web_train_01.bin", counting<uint16_t>(10, 8));
  folder.write("web_train_015.bin", counting<uint16_t>(90, 2));
  folder.write("web_val_00.bin", counting<uint16_t>(30, 4));
  folder.write("._web_train_01.bin", "odd");
  folder.write("meta.pkl", "odd");
  for (const auto& [training, test] : {std::pair{"", ""}, {"*_train_*.bin", "web_val_0?.bin"}}) {
    options.set("path", (folder.path() / training).string());
    options.set("test_path", (folder.path() / test).string());
    CHECK(open().fill_all().values<int64_t>(1) == Ids{11, 12, 13, 14, 15, 16, 21, 22, 23});
    CHECK(open(PB_SPLIT_TEST).fill_all().values<int64_t>(0) == Ids{30, 31, 32});
  }
  for (const char* absent : {"none_*.bin", "none.bin"}) {
    options.set("path", (folder.path() / absent).string());
    testing::check_refusal([this] { open(); }, {absent}, PB_NOT_FOUND);
  }
}

TEST_CASE_FIXTURE(TokenFiles, "a folder of training tokens does not pass for a test split") {
  const auto check_no_test_split = [this] {
    testing::check_refusal([this] { open(PB_SPLIT_TEST); }, {"training data alone"});
  };
  folder.write("shard_0.bin", counting<uint16_t>(10, 4));
  options.set("test_path", folder.path().string());
  options.set("path", (folder.path() / ".").string());
  check_no_test_split();
  options.set("path", (folder.path() / "elsewhere").string());
  CHECK(open(PB_SPLIT_TEST).fill_all().values<int64_t>(0) == Ids{10, 11, 12});
  folder.write("train.bin", counting<uint16_t>(20, 4));
  check_no_test_split();
}

TEST_CASE_FIXTURE(TokenFiles, "the fingerprints of a pattern follow the shards that it matches") {
  const plugbench::Signals signals;
  for (const auto hash : {plugbench::portable_data_hash, plugbench::local_data_hash}) {
    const auto hash_with = [&](const char* name, const char* bytes) {
      folder.write(name, bytes);
      return hash(folder.path() / "train_*.bin", "marker", signals);
    };
    const std::string first = hash_with("train_0.bin", "ab");
    CHECK(hash_with("val_0.bin", "cd") == first);
    CHECK(hash_with("train_0.bin", "ac") != first);
  }
}

TEST_CASE_FIXTURE(TokenFiles, "damaged token files are refused by name") {
  const std::string ids = counting<uint16_t>(0, 8);
  check_refused(llm_c_header(20240520, 7, 8) + ids, "has version 7");
  check_refused(llm_c_header(20240520, 1, 9) + ids, "counts 9 tokens of 2 bytes, but 16 bytes");
  check_refused(llm_c_header(20240520, 1, 7) + ids, "counts 7 tokens");
  check_refused(llm_c_header(20240801, 7, -4) + ids, "counts -4 tokens");
  check_refused(llm_c_header(20240520, 1, 8).substr(0, 100), "truncated");
  check_refused(llm_c_header(20240326, 3, 1024) + ids, "as its weights");
  check_refused(ids + "x", "odd number of bytes, 17");
  check_refused(ids.substr(0, 6), "it has 3 tokens, but a sample needs 3 and one more");
  check_refused("", "it has 0 tokens");
}

TEST_CASE_FIXTURE(TokenFiles, "other kinds of file do not pass for bare tokens") {
  using namespace std::string_literals;
  const std::string ids = counting<uint16_t>(0, 8);
  check_refused("\x93NUMPY\1\0"s + ids, ".npy");
  check_refused("\x1f\x8b\x08\0"s + ids, "gzip");
  check_refused("PK\3\4" + ids, "zip");
  check_refused("version https://git-lfs.github.com/spec/v1\n", "git lfs pull");
  check_refused("\n<!DOCTYPE html><title>404</title>", "HTML");
  check_refused(testing::safetensors_bytes({{"input", "U16", {8}, ids}}), "'tensors'");
  check_refused("464 3139 286 4881 318\r\n", "text");
  check_refused("\xef\xbb\xbf首先，我们来看一个例子。", "text");
  check_refused("Un caf\xe9 et un th\xe9, dans un texte que Windows a enregistr\xe9 en Latin-1.\n",
                "text");
  check_refused("\xff\xfeT\0o\0 \0b\0e\0"s, "text");
  check_refused(counting<uint32_t>(100, 50), "uint32");
  check_refused(counting<uint32_t>(65500, 50), "uint32");
  check_refused(counting<int64_t>(100, 50), "int64");
}

TEST_CASE_FIXTURE(TokenFiles,
                  "bare tokens of any vocabulary are not taken for another kind of file") {
  for (const int64_t bound : {1, 2, 4, 65, 256, 1000, 32000, 50257, 65536}) {
    for (int64_t seed = 0; seed < 40; ++seed) {
      std::vector<uint16_t> ids(seed % 2 == 0 ? 65 : 2100);
      const pb::Random random = pb::Random(bound).fork(seed);
      std::ranges::generate(
          ids, [&, i = 0]() mutable { return static_cast<uint16_t>(random.below(bound, i++)); });
      write(bytes_of(ids));
      CHECK_NOTHROW(open());
    }
  }
  write(bytes_of(std::vector<uint16_t>(100, 50256)));
  CHECK_NOTHROW(open());
}

TEST_CASE_FIXTURE(TokenFiles, "a token outside the vocabulary is refused on opening") {
  vocabulary = 8999;
  check_refused(counting<uint16_t>(0, 9000),
                "token 8999 at position 8999, outside the model's vocabulary of 8999");
  vocabulary = 9000;
  CHECK_NOTHROW(open());
}

TEST_CASE_FIXTURE(TokenFiles, "a huge token file takes no memory, and is checked as it is read") {
  const auto peak_kibibytes = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  // 20 GB, as a sparse file, with one stray token between the blocks that opening reads.
  vocabulary = 7;
  write(bytes_of(std::vector<uint16_t>(30001, 5)) + counting<uint16_t>(7, 1));
  std::filesystem::resize_file(options.text("path"), 20'000'000'000);
  const int64_t before = peak_kibibytes();
  const OpenDataset dataset = open();
  CHECK(dataset.info().length == 3'333'333'333);
  CHECK(dataset.fill({3'333'333'332, 0}).values<int64_t>(1) == Ids{0, 0, 0, 5, 5, 5});
  CHECK(peak_kibibytes() - before < 32768);
  testing::check_refusal([&] { static_cast<void>(dataset.fill({10000})); },
                         {"token 7 at position 30001"});
  std::filesystem::resize_file(options.text("path"), 100);
  testing::check_refusal([&] { static_cast<void>(dataset.fill({50})); },
                         {"data.bin", "has shrunk"});
}

TEST_CASE_FIXTURE(TokenFiles, "tokens fits itself to other models, or says why it cannot") {
  write(counting<uint16_t>(0, 9));
  const auto open_for = [this](const pb::Shape& shape, int64_t classes,
                               const std::vector<pb::Field>& fields) {
    return OpenDataset("tokens", {.options = options,
                                  .usual_shape = shape,
                                  .usual_classes = classes,
                                  .usual_fields = fields})
        .info();
  };
  CHECK(open_for({4}, 9, {}).length == 2);
  CHECK(open_for({4}, 2, {{"input", pb::int64, {4}, 9}, pb::labels("target", 2)}).fields.size() ==
        1);
  testing::check_refusal([&] { open_for({4}, 8, {}); }, {"token 8"});
  testing::check_refusal([&] { open_for({}, 0, {}); }, {"dataset.sequence_length"});
  testing::check_refusal([&] { open_for({4}, 0, {{"input", pb::float32, {4}}}); },
                         {"not as tokens"});
  testing::check_refusal([this] { open(PB_SPLIT_TEST); }, {"test_path"}, PB_NOT_FOUND);
}

}  // namespace
