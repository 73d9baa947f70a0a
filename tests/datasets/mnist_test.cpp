#include <zlib.h>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <plugbench/random.hpp>

#include "tests/datasets/open_dataset.hpp"
#include "tests/support/refusal.hpp"
#include "tests/support/temporary_folder.hpp"

namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::check_refusal;
using testing::OpenDataset;

std::string idx(const std::vector<uint32_t>& shape, const std::string& values) {
  std::string bytes{0, 0, 8, static_cast<char>(shape.size())};
  for (const uint32_t length : shape) {
    for (const unsigned shift : {24U, 16U, 8U, 0U}) {
      bytes += static_cast<char>(length >> shift);
    }
  }
  return bytes + values;
}

std::string gzip(std::string bytes) {
  constexpr int gzip_window_bits = 31;
  z_stream stream{};
  REQUIRE(deflateInit2(&stream, 6, Z_DEFLATED, gzip_window_bits, 8, Z_DEFAULT_STRATEGY) == Z_OK);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  CHECK(deflate(&stream, Z_FINISH) == Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

OpenDataset open_at(const fs::path& root, int32_t split = PB_SPLIT_TEST) {
  return {"mnist", {pb::Options().set("root", root.string()), split}};
}

// A test split of three images of 2 by 3.
struct Digits {
  testing::TemporaryFolder folder;
  std::string images_name = "t10k-images-idx3-ubyte.gz";
  std::string labels_name = "t10k-labels-idx1-ubyte.gz";
  std::string pixels = "aaaaaAbbbbbB\xff\0cccC"s;
  std::string images = idx({3, 2, 3}, pixels);
  std::string labels = idx({3}, "\x09\x00\x04"s);

  void write(const std::string& image_bytes, const std::string& label_bytes) {
    folder.write(images_name, image_bytes);
    folder.write(labels_name, label_bytes);
  }

  static void check_loads(const OpenDataset& dataset) {
    const testing::Batch batch = dataset.fill({2, 0, 0});
    CHECK(std::string(batch.fields[0].begin(), batch.fields[0].end()) == "\xff\0cccCaaaaaAaaaaaA"s);
    CHECK(batch.values<int64_t>(1) == std::vector<int64_t>{4, 9, 9});
  }

  // Both as they are and gzipped.
  void check_refused(const std::string& image_bytes, const std::string& label_bytes,
                     std::initializer_list<std::string> phrases) {
    write(image_bytes, label_bytes);
    check_refusal([this] { open_at(folder.path()); }, phrases);
    write(gzip(image_bytes), gzip(label_bytes));
    check_refusal([this] { open_at(folder.path()); }, phrases);
  }
};

TEST_CASE_FIXTURE(Digits, "mnist declares scaled bytes in the shape of its header and 10 classes") {
  write(images, labels);
  const pb::DatasetInfo info = open_at(folder.path()).info();
  CHECK(info.length == 3);
  CHECK(info.fields.at(0).name == "input");
  CHECK(info.fields.at(0).type == pb::uint8);
  CHECK(info.fields.at(0).shape == pb::Shape{1, 2, 3});
  CHECK(info.fields.at(0).scale == 1.0 / 255);
  CHECK(info.fields.at(1).name == "target");
  CHECK(info.fields.at(1).classes == 10);
  CHECK(testing::has_test_split("mnist", {}));
}

TEST_CASE_FIXTURE(Digits, "mnist loads in every mix of compression and suffix and dot and folder") {
  int number = 0;
  for (const char* subfolder : {"", "MNIST/raw", "MNIST", "raw"}) {
    for (unsigned variant = 0; variant < 32; ++variant) {
      CAPTURE(subfolder);
      CAPTURE(variant);
      const auto has = [variant](unsigned bit) { return (variant >> bit & 1U) != 0; };
      const fs::path root = "my données " + std::to_string(++number);
      const auto place = [&](std::string name, const std::string& ending, const std::string& data) {
        name.insert(0, has(0) ? "train-" : "t10k-").append(has(1) ? "." : "-").append(ending);
        folder.write(root / subfolder / (has(2) ? name : "") / (has(3) ? name + ".gz" : name),
                     has(4) ? gzip(data) : data);
      };
      place("images", "idx3-ubyte", images);
      place("labels", "idx1-ubyte", labels);
      check_loads(open_at(folder.path() / root, has(0) ? PB_SPLIT_TRAIN : PB_SPLIT_TEST));
    }
  }
}

TEST_CASE_FIXTURE(Digits, "mnist finds a dotted file inside a dashed folder") {
  folder.write("t10k-images-idx3-ubyte/t10k-images.idx3-ubyte", images);
  folder.write("t10k-labels-idx1-ubyte/t10k-labels.idx1-ubyte", labels);
  check_loads(open_at(folder.path()));
}

TEST_CASE_FIXTURE(Digits, "mnist refuses a web page or another kind of file by name") {
  check_refused("<!DOCTYPE html><title>403 Forbidden</title>", labels, {images_name, "HTML"});
  check_refused(images, "\r\n<html>Not Found</html>", {labels_name, "HTML"});
  check_refused("PK\x03\x04 and so on", labels, {images_name, "zip"});
  check_refused(labels, images, {images_name, "swapped"});
  check_refused("\0\0\x0d\x03"s + images.substr(4), labels, {images_name, "type 13"});
  write(gzip(gzip(images)), labels);
  check_refusal([this] { open_at(folder.path()); }, {images_name, "gzipped twice"});
}

TEST_CASE_FIXTURE(Digits, "mnist refuses a file cut at any byte by name") {
  for (const std::string& whole : {images, gzip(images)}) {
    for (size_t length = 0; length < whole.size(); ++length) {
      CAPTURE(length);
      write(whole.substr(0, length), labels);
      check_refusal([this] { open_at(folder.path()); }, {images_name, "truncated"});
    }
  }
  check_refused(images, labels.substr(0, labels.size() - 1), {labels_name, "2 of the 3 labels"});
}

TEST_CASE_FIXTURE(Digits, "mnist refuses a false header without allocating what it claims") {
  check_refused(idx({1U << 31U, 28, 28}, pixels), labels, {images_name, "2147483648 images"});
  check_refused(images, idx({1U << 31U}, "abc"), {labels_name, "2147483648 labels"});
  check_refused(idx({3, UINT32_MAX, UINT32_MAX}, pixels), labels, {images_name, "cannot hold"});
  check_refused(idx({0, 28, 28}, ""), idx({0}, ""), {images_name, "no images"});
  check_refused(idx({3, 0, 28}, ""), labels, {images_name, "no images"});
  check_refused(idx({3, 2, 2}, pixels), labels, {images_name, "more than the 3 images"});
}

TEST_CASE_FIXTURE(Digits, "mnist refuses counts that disagree and names both files") {
  check_refused(images, idx({2}, "\1\2"), {images_name, "3 images", labels_name, "2 labels"});
}

TEST_CASE_FIXTURE(Digits, "mnist refuses a label out of range and names its sample") {
  check_refused(images, idx({3}, "\1\2\x0a"), {labels_name, "sample 2", "label 10"});
  check_refused(images, idx({3}, "\xff\2\3"), {labels_name, "sample 0", "label 255"});
}

TEST_CASE_FIXTURE(Digits, "a missing mnist split says what was tried and how to get the data") {
  write(images, labels);
  check_refusal([this] { open_at(folder.path(), PB_SPLIT_TRAIN); },
                {folder.path(), "train-images-idx3-ubyte.gz", "train-labels.idx1-ubyte",
                 "MNIST/raw", "plugbench fetch mnist", "dataset.root"},
                PB_NOT_FOUND);
  check_refusal([this] { open_at(folder.path() / "no"); }, {"does not exist"}, PB_NOT_FOUND);
  check_refusal([this] { open_at(folder.path() / images_name); }, {"not a folder"}, PB_NOT_FOUND);
  fs::remove(folder.path() / labels_name);
  check_refusal([this] { open_at(folder.path()); }, {images_name + " has no labels", labels_name});
}

TEST_CASE_FIXTURE(Digits, "a gzipped mnist file with a changed byte never gives other pixels") {
  const std::string whole = gzip(images);
  int refused = 0;
  for (uint64_t seed = 0; seed < 500; ++seed) {
    CAPTURE(seed);
    const pb::Random random(seed);
    std::string bytes = whole;
    bytes[static_cast<size_t>(random.below(std::ssize(bytes), 0))] =
        static_cast<char>(random.bits(1));
    write(bytes, labels);
    try {
      const testing::Batch batch = open_at(folder.path()).fill_all();
      CHECK(std::string(batch.fields[0].begin(), batch.fields[0].end()) == pixels);
    } catch (const pb::Error& error) {
      CHECK(std::string(error.what()).find(images_name) != std::string::npos);
      ++refused;
    }
  }
  CHECK(refused > 300);
}

TEST_CASE_FIXTURE(Digits, "mnist gives back random images of any size") {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    const pb::Random random(seed);
    const auto length = [&random](int64_t bound, int64_t axis) {
      return static_cast<uint32_t>(1 + random.below(bound, -axis));
    };
    const std::vector<uint32_t> shape{length(300, 1), length(40, 2), length(40, 3)};
    std::string values(size_t{shape[0]} * shape[1] * shape[2], '\0');
    for (int64_t i = 0; char& value : values) {
      value = static_cast<char>(random.bits(i++));
    }
    write(seed % 2 == 0 ? idx(shape, values) : gzip(idx(shape, values)),
          idx({shape[0]}, std::string(shape[0], '\7')));
    CHECK(std::ranges::equal(open_at(folder.path()).fill_all().fields[0], values));
  }
}

bool is_absent(const fs::path& root) {
  const bool absent = !fs::is_directory(root);
  if (absent) {
    std::printf("SKIPPED: %s is absent\n", root.c_str());
  }
  return absent;
}

std::vector<int64_t> class_sizes(const std::vector<int64_t>& labels) {
  std::vector<int64_t> sizes(10);
  for (const int64_t label : labels) {
    ++sizes.at(static_cast<size_t>(label));
  }
  return sizes;
}

// The expected values of the real files were read from them with Python's gzip module.
TEST_CASE("the real MNIST test digits have their known labels and pixels") {
  const fs::path root = PLUGBENCH_SOURCE_DIR "/../shared/data/mnist";
  if (is_absent(root)) {
    return;
  }
  const OpenDataset dataset = open_at(root);
  CHECK(dataset.info().fields.at(0).shape == pb::Shape{1, 28, 28});
  CHECK(dataset.fill({0, 1, 2, 9999}).values<int64_t>(1) == std::vector<int64_t>{7, 2, 1, 6});
  const testing::Batch all = dataset.fill_all();
  CHECK(class_sizes(all.values<int64_t>(1)) ==
        std::vector<int64_t>{980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009});
  const auto pixels = all.values<uint8_t>(0);
  CHECK(std::accumulate(pixels.begin(), pixels.end(), int64_t{0}) == 264923200);
}

TEST_CASE("Debian's Fashion-MNIST has ten equal classes in both splits") {
  const fs::path root = "/usr/share/datasets/fashion-mnist";
  if (is_absent(root)) {
    return;
  }
  const OpenDataset train = open_at(root, PB_SPLIT_TRAIN);
  CHECK(class_sizes(train.fill_all().values<int64_t>(1)) == std::vector<int64_t>(10, 6000));
  CHECK(class_sizes(open_at(root).fill_all().values<int64_t>(1)) == std::vector<int64_t>(10, 1000));
  const auto last = train.fill({59999}).values<uint8_t>(0);
  CHECK(std::accumulate(last.begin(), last.end(), 0) == 16684);
}

}  // namespace
