#include <sys/stat.h>

#include <array>
#include <cmath>
#include <map>
#include <set>

#include "tests/datasets/open_dataset.hpp"
#include "tests/datasets/picture/jpeg_bytes.hpp"
#include "tests/datasets/picture/png_bytes.hpp"

namespace {

namespace fs = std::filesystem;
using testing::check_refusal;
using testing::Jpeg;
using testing::OpenDataset;
using testing::Png;
using Bytes = std::vector<uint8_t>;
using Numbers = std::vector<int64_t>;

std::string grey(int level) {
  return Png{.samples = {level}}.bytes();
}

// Red is `step` times a pixel's column, and green as many times its row.
Png ramp(uint32_t width, uint32_t height, int step = 1) {
  Png png{.width = width, .height = height, .type = PNG_COLOR_TYPE_RGB};
  for (int y = 0; y < static_cast<int>(height); ++y) {
    for (int x = 0; x < static_cast<int>(width); ++x) {
      png.samples.insert(png.samples.end(), {step * x, step * y, 9});
    }
  }
  return png;
}

int largest_difference(const Bytes& a, const Bytes& b) {
  REQUIRE(a.size() == b.size());
  int largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    largest = std::max(largest, std::abs(a[i] - b[i]));
  }
  return largest;
}

struct Tree {
  [[nodiscard]] OpenDataset open(int32_t split = PB_SPLIT_TRAIN, uint64_t seed = 0) const {
    return {"image_folder", {.options = options, .split = split, .seed = seed}};
  }
  void refuses(std::initializer_list<std::string> phrases, PbStatus status = PB_FAILED,
               int32_t split = PB_SPLIT_TRAIN) const {
    check_refusal([&] { std::ignore = open(split); }, phrases, status);
  }
  // A folder of one class is refused.
  void add_last_class() { folder.write("zebra/a.png", grey(0)); }
  // The input that a lone file gives.
  Bytes input_of(const std::string& bytes, int crop, int resize) {
    folder.write("class/lone.JPEG", bytes);
    add_last_class();
    options.set("crop", crop).set("resize", resize);
    return open().fill({0}).values<uint8_t>(0);
  }
  // Each sample's level, where the pictures are plain grey.
  static Numbers levels(const testing::Batch& batch) {
    const Bytes planes = batch.values<uint8_t>(0);
    Numbers found;
    for (size_t i = 0; i < planes.size(); i += 3) {
      found.push_back(planes[i]);
    }
    return found;
  }

  testing::TemporaryFolder folder;
  pb::Options options = pb::Options()
                            .set("root", folder.path().string())
                            .set("crop", 1)
                            .set("augment", false)
                            .set("scale", 0.5)
                            .set("on_error", "fail");
};

TEST_CASE_FIXTURE(Tree, "class folders are numbered in byte order and litter is ignored") {
  folder.write("cat/2.png", grey(4));
  folder.write("cat/10.JPG", grey(3));
  folder.write("cat/deep/no suffix", grey(5));
  folder.write("Zebra/é.jpeg", grey(2));
  folder.write("train/a class and no split.png", grey(6));
  fs::create_directory(folder.path() / "empty");
  fs::create_directory_symlink("..", folder.path() / "cat/deep/loop");
  for (const char* name : {"cat/.DS_Store", "cat/Thumbs.db", "cat/boxes.txt", "README"}) {
    folder.write(name, "not a picture");
  }
  for (const char* name : {"cat/._2.png", "cat/.cache/a.png", ".git/a.png", "__MACOSX/a.png"}) {
    folder.write(name, grey(99));
  }
  CHECK_FALSE(testing::has_test_split("image_folder", options));
  const OpenDataset data = open();
  CHECK(data.info().fields.at(0).type == pb::uint8);
  CHECK(data.info().fields.at(0).scale == 0.5);
  CHECK(data.info().fields.at(1).classes == 4);
  const testing::Batch all = data.fill_all();
  CHECK(levels(all) == Numbers{2, 3, 4, 5, 6});
  CHECK(all.values<int64_t>(1) == Numbers{0, 1, 1, 1, 3});
  CHECK(data.fill({0}).stages == std::vector<std::string>{"read", "decode", "resize"});
  CHECK(data.report().metrics.at("skipped_samples") == 0);
  CHECK(data.report().notes.starts_with("no pictures in " + (folder.path() / "empty").string()));
}

TEST_CASE_FIXTURE(Tree, "a test folder takes its labels from the training folder") {
  folder.write("val/dog/a.png", grey(3));
  folder.write("test/unlabelled.png", grey(4));
  CHECK(testing::has_test_split("image_folder", options));
  refuses({"val has only one class"}, PB_FAILED, PB_SPLIT_TEST);
  refuses({"no folder train", "phase: infer"}, PB_NOT_FOUND);

  folder.write("train/cat/a.png", grey(1));
  folder.write("train/dog/a.png", grey(2));
  CHECK(levels(open().fill_all()) == Numbers{1, 2});
  CHECK(levels(open(PB_SPLIT_TEST).fill_all()) == Numbers{3});
  CHECK(open(PB_SPLIT_TEST).fill_all().values<int64_t>(1) == Numbers{1});

  folder.write("val/eel/a.png", grey(5));
  refuses({"val/eel", "no class of this name"}, PB_FAILED, PB_SPLIT_TEST);
}

TEST_CASE_FIXTURE(Tree, "a folder of another layout is refused with what to do") {
  refuses({folder.path(), "no class folders"}, PB_NOT_FOUND);
  folder.write("train/cat.0.png", grey(1));
  folder.write("val/cat.1.png", grey(1));
  refuses({"train has no class folders"}, PB_NOT_FOUND);
  refuses({"val has no class folders"}, PB_NOT_FOUND, PB_SPLIT_TEST);
  folder.write("train/cat/notes.txt", "words");
  refuses({"no pictures"}, PB_NOT_FOUND);
  options.set("root", (folder.path() / "val/cat.1.png").string());
  refuses({"cat.1.png", "Not a directory"});
  options.set("root", (folder.path() / "nowhere").string());
  refuses({"nowhere does not exist", "dataset.root"}, PB_NOT_FOUND);
  options.set("crop", 9).set("resize", 8);
  refuses({"resize is 8", "crop of 9"});
}

TEST_CASE("splits are found under their usual names") {
  for (const auto& [train, test] :
       std::map<std::string, std::string>{{"Training", "Testing"},
                                          {"training_set", "test_set"},
                                          {"train2017", "val2017"},
                                          {"train_images", "valid"},
                                          {"signs_train", "signs_test"},
                                          {"seg_train/seg_train", "seg_test/seg_test"}}) {
    CAPTURE(train);
    Tree tree;
    tree.folder.write(train + "/cat/a.png", grey(1));
    tree.folder.write(train + "/dog/a.png", grey(2));
    tree.folder.write(test + "/dog/a.png", grey(3));
    tree.folder.write("unlabelled/a.png", grey(4));
    CHECK(Tree::levels(tree.open().fill_all()) == Numbers{1, 2});
    CHECK(tree.open(PB_SPLIT_TEST).fill_all().values<int64_t>(1) == Numbers{1});
  }
}

TEST_CASE("classes whose names or folders resemble splits stay classes") {
  for (const auto& names :
       std::vector<std::vector<std::string>>{{"freight_train", "steam_train"},
                                             {"bullet_train/images", "test_tube/images"},
                                             {"cat", "trainer", "tester"},
                                             {"cat/tabby", "cat/small", "dog/pug", "dog/small"}}) {
    Tree tree;
    for (const std::string& name : names) {
      tree.folder.write(name + "/a.png", grey(1));
    }
    CHECK_FALSE(testing::has_test_split("image_folder", tree.options));
    CHECK(tree.open().info().length == std::ssize(names));
  }
}

TEST_CASE("a layout that would give false labels is refused with its cause") {
  for (const auto& [names, cause] : std::map<std::vector<std::string>, std::string>{
           {{"lernen/cat", "lernen/dog", "pruefen/dog"}, "lernen and pruefen look like splits"},
           {{"cat/test", "cat/train", "dog/test", "dog/train"}, "each holds test and train"},
           {{"train1/cat", "train2/cat", "test/cat"}, "two training splits, train1 and train2"},
           {{"pets/train/cat", "pets/val/cat"}, "set dataset.root to "},
           {{"images"}, "only one class with pictures, images"}}) {
    Tree tree;
    for (const std::string& name : names) {
      tree.folder.write(name + "/a.png", grey(1));
    }
    tree.folder.write("annotations/a.xml", "<box/>");
    tree.refuses({tree.folder.path(), cause});
  }
  Tree unsorted;
  unsorted.folder.write("train/cat.0.png", grey(1));
  unsorted.folder.write("test1/0.png", grey(1));
  unsorted.refuses({"train has no class folders"}, PB_NOT_FOUND);
}

TEST_CASE_FIXTURE(Tree, "links never give a picture twice or under another class") {
  folder.write("set/cat/indoor/a.png", grey(1));
  folder.write("set/dog/a.png", grey(2));
  folder.write("beside/a.png", grey(3));
  const fs::path root = folder.path() / "set";
  options.set("root", root.string());
  for (const auto& [link, target] : std::map<std::string, std::string>{{"all", "."},
                                                                       {"cat/up", ".."},
                                                                       {"dog/far up", "../.."},
                                                                       {"cat/again", "indoor"},
                                                                       {"dog/self", "self"}}) {
    fs::create_symlink(target, root / link);
  }
  CHECK(open().info().fields.at(1).classes == 2);
  CHECK(levels(open().fill_all()) == Numbers{1, 2});
  fs::create_symlink("../dog", root / "cat/friend");
  fs::create_symlink("../cat", root / "dog/friend");
  refuses({"cat/friend and ", "set/dog are one folder"});
}

TEST_CASE_FIXTURE(Tree, "training takes every crop both ways by the seed and epoch and sample") {
  folder.write("class/a.png", ramp(6, 4).bytes());
  folder.write("other/b.png", ramp(6, 4).bytes());
  options.set("crop", 2).set("resize", 4).set("augment", true);
  OpenDataset data = open();
  std::set<Bytes> expected;
  for (uint8_t top = 0; top < 3; ++top) {
    for (uint8_t left = 0; left < 5; ++left) {
      const uint8_t right = left + 1;
      const uint8_t bottom = top + 1;
      expected.insert({left, right, left, right, top, top, bottom, bottom, 9, 9, 9, 9});
      expected.insert({right, left, right, left, top, top, bottom, bottom, 9, 9, 9, 9});
    }
  }
  const OpenDataset again = open();
  const OpenDataset reseeded = open(PB_SPLIT_TRAIN, 1);
  std::set<Bytes> seen;
  int chance_matches = 0;
  for (int64_t epoch = 0; epoch < 300; ++epoch) {
    const Bytes crop = data.fill({1}, epoch).values<uint8_t>(0);
    seen.insert(crop);
    const Bytes pair = again.fill({0, 1}, epoch).values<uint8_t>(0);
    CHECK(Bytes(pair.begin() + 12, pair.end()) == crop);
    chance_matches += Bytes(pair.begin(), pair.begin() + 12) == crop ? 1 : 0;
    chance_matches += reseeded.fill({1}, epoch).values<uint8_t>(0) == crop ? 1 : 0;
  }
  CHECK(seen == expected);
  CHECK(chance_matches < 50);  // 20 are expected

  data.phase = PB_PHASE_INFER;
  for (int64_t epoch = 0; epoch < 4; ++epoch) {
    CHECK(data.fill({0}, epoch).values<uint8_t>(0) == Bytes{2, 3, 2, 3, 1, 1, 2, 2, 9, 9, 9, 9});
  }
}

TEST_CASE_FIXTURE(Tree, "resizing is bilinear between pixel centres and does not alias") {
  // Halved, pixel i lies between the stored 2i and 2i + 1. Doubled, it lies at i / 2 - 1/4.
  CHECK(input_of(ramp(12, 8, 10).bytes(), 2, 4) ==
        Bytes{45, 65, 45, 65, 25, 25, 45, 45, 9, 9, 9, 9});
  CHECK(input_of(ramp(2, 3, 40).bytes(), 2, 4) ==
        Bytes{10, 30, 10, 30, 30, 30, 50, 50, 9, 9, 9, 9});
  Png stripes{.width = 30, .height = 30};
  for (int i = 0; i < 900; ++i) {
    stripes.samples.push_back(i % 3 == 0 ? 240 : 0);
  }
  CHECK(input_of(stripes.bytes(), 8, 10) == Bytes(192, 80));
  CHECK(input_of(grey(255), 224, 256) == Bytes(size_t{3} * 224 * 224, 255));
  const Png thread{.width = 1, .height = 5000, .samples = std::vector(5000, 7)};
  CHECK(input_of(thread.bytes(), 4, 5) == Bytes(48, 7));
}

TEST_CASE_FIXTURE(Tree, "the centre crop of either filter is that of Pillow and torchvision") {
  Png noise{.width = 17, .height = 11};
  for (int i = 0; i < 17 * 11; ++i) {
    noise.samples.push_back(40 + i * i * 7 % 173);
  }
  // Pillow's resize to 9 x 6, cut at (2, 1), and to 23 x 15, cut at (10, 6). It rounds twice.
  for (const auto& [filter, resize, expected] : std::vector<std::tuple<std::string, int, Bytes>>{
           {"bilinear",
            6,
            {138, 121, 120, 140, 157, 125, 162, 123, 109, 131, 153, 134, 90, 133, 128, 130}},
           {"bilinear",
            15,
            {148, 174, 177, 127, 144, 206, 151, 102, 156, 160, 140, 126, 140, 145, 160, 143}},
           {"bicubic",
            6,
            {143, 118, 115, 147, 165, 122, 167, 120, 107, 129, 155, 135, 85, 133, 130, 133}},
           {"bicubic",
            15,
            {152, 172, 191, 123, 147, 206, 154, 90, 159, 158, 133, 121, 141, 147, 166, 144}}}) {
    options.set("interpolation", filter);
    Bytes red = input_of(noise.bytes(), 4, resize);
    red.resize(16);
    INFO(filter, " to ", resize);
    CHECK(largest_difference(red, expected) <= 1);
  }
  // The cubic passes 0 and 255 beside a sharp edge.
  const Png step{.width = 4,
                 .height = 4,
                 .samples = {0, 0, 255, 255, 0, 0, 255, 255, 0, 0, 255, 255, 0, 0, 255, 255}};
  const Bytes row = input_of(step.bytes(), 8, 8);
  CHECK(Bytes(row.begin(), row.begin() + 8) == Bytes{0, 0, 0, 52, 203, 255, 255, 255});
}

TEST_CASE_FIXTURE(Tree, "a mean and a deviation make each channel's scaled bytes standard") {
  folder.write("class/a.png", Png{.type = PNG_COLOR_TYPE_RGB, .samples = {10, 20, 200}}.bytes());
  add_last_class();
  const auto inputs = [&] { return open().fill({1, 0}).values<float>(0); };
  options.set("mean", std::vector<double>{1, 2, 4});
  CHECK(open().info().fields.at(0).type == pb::float32);
  CHECK(open().info().fields.at(0).scale == 1);
  CHECK(inputs() == std::vector<float>{-1, -2, -4, 4, 8, 96});
  options.set("std", std::vector<double>{4});
  CHECK(inputs() == std::vector<float>{-0.25, -0.5, -1, 1, 2, 24});
  options.set("std", std::vector<double>{1, 2});
  refuses({"std has 2 numbers", "red, green and blue"});
  options.set("std", std::vector<double>{1e-300});
  refuses({"fp32 cannot hold"});
}

TEST_CASE_FIXTURE(Tree, "every EXIF orientation gives the crops of the upright picture") {
  constexpr int width = 14;
  constexpr int height = 9;
  options.set("crop", 4).set("resize", 6).set("augment", true);
  add_last_class();
  const auto crops = [&](const Png& png) {
    folder.write("class/a.png", png.bytes());
    const OpenDataset data = open();
    Bytes all;
    for (int64_t epoch = 0; epoch < 8; ++epoch) {
      const Bytes one = data.fill({0}, epoch).values<uint8_t>(0);
      all.insert(all.end(), one.begin(), one.end());
    }
    return all;
  };
  const Bytes expected = crops(ramp(width, height, 18));
  // EXIF defines each orientation by the sides at which the stored row 0 and column 0 are seen.
  const std::array<std::string, 8> sides{"TL", "TR", "BR", "BL", "LT", "RT", "RB", "LB"};
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const std::string& side = sides.at(orientation - 1);
    const bool rows_lie = side[0] == 'T' || side[0] == 'B';
    Png png = rows_lie ? ramp(width, height) : ramp(height, width);
    for (size_t i = 0; i < png.samples.size(); i += 3) {
      const int x = png.samples[i + (rows_lie ? 0 : 1)];
      const int y = png.samples[i + (rows_lie ? 1 : 0)];
      png.samples[i] = 18 * (side.find('R') != std::string::npos ? width - 1 - x : x);
      png.samples[i + 1] = 18 * (side.find('B') != std::string::npos ? height - 1 - y : y);
    }
    std::string exif = testing::exif_bytes(orientation, true);
    png.add_chunks = [&](png_structp self, png_infop info) {
      png_set_eXIf_1(self, info, exif.size(), reinterpret_cast<png_bytep>(exif.data()));
    };
    CAPTURE(orientation);
    CHECK(largest_difference(crops(png), expected) <= 1);  // sums in another order
  }
}

TEST_CASE_FIXTURE(Tree, "every kind of picture gives its colour under any name") {
  const auto colour = [&](const auto& file) { return input_of(file.bytes(), 1, 1); };
  CHECK(colour(Png{.depth = 2, .samples = {2}}) == Bytes{170, 170, 170});
  CHECK(colour(Png{.type = PNG_COLOR_TYPE_RGB, .depth = 16, .samples = {65535, 25700, 255}}) ==
        Bytes{255, 100, 1});
  // Half of white's light has the code 188.
  CHECK(colour(Png{.type = PNG_COLOR_TYPE_RGBA, .samples = {255, 0, 255, 128}}) ==
        Bytes{188, 0, 188});
  CHECK(colour(Png{.type = PNG_COLOR_TYPE_GA, .samples = {200, 0}}) == Bytes{0, 0, 0});
  CHECK(colour(Png{.type = PNG_COLOR_TYPE_GA, .samples = {200, 255}}) == Bytes{200, 200, 200});
  Png palette{.type = PNG_COLOR_TYPE_PALETTE, .samples = {1}};
  palette.add_chunks = [](png_structp self, png_infop info) {
    const std::array<png_color, 2> colours{{{1, 2, 3}, {40, 50, 60}}};
    png_set_PLTE(self, info, colours.data(), colours.size());
  };
  CHECK(colour(palette) == Bytes{40, 50, 60});
  Png interlaced = ramp(9, 9);
  interlaced.interlaced = true;
  CHECK(input_of(interlaced.bytes(), 9, 9) == input_of(ramp(9, 9).bytes(), 9, 9));
  CHECK(input_of(testing::bin_bytes(1, 1, {0.5F, 7, -1, 1}), 1, 1) == Bytes{188, 255, 0});

  CHECK(colour(Jpeg{.cells = {{77}}}) == Bytes{77, 77, 77});
  const Jpeg progressive{
      .given = JCS_RGB, .stored = JCS_YCbCr, .cells = {{200, 100, 50}}, .progressive = true};
  CHECK(largest_difference(colour(progressive), {200, 100, 50}) <= 1);
  const Jpeg inks{.given = JCS_CMYK, .stored = JCS_YCCK, .cells = {{255, 128, 0, 128}}};
  CHECK(largest_difference(colour(inks), {128, 64, 0}) <= 1);
}

TEST_CASE_FIXTURE(Tree, "a large JPEG that is decoded small gives what the same PNG gives") {
  Jpeg jpeg{.columns = 12};
  // No reduction divides this width, so the decoder's last column hangs over the edge.
  Png png{.width = 89, .height = 64};
  const auto level = [](int column, int row) { return 20 * column + 4 * row; };
  for (int cell = 0; cell < 96; ++cell) {
    jpeg.cells.push_back({static_cast<JSAMPLE>(level(cell % 12, cell / 12))});
  }
  std::string narrowed = jpeg.bytes();
  narrowed.at(narrowed.find("\xff\xc0") + 8) = 89;
  for (int pixel = 0; pixel < 89 * 64; ++pixel) {
    png.samples.push_back(level(pixel % 89 / 8, pixel / 89 / 8));
  }
  for (const int resize : {4, 8, 16, 32}) {
    CAPTURE(resize);
    CHECK(largest_difference(input_of(narrowed, resize - 2, resize),
                             input_of(png.bytes(), resize - 2, resize)) <= 1);
  }
}

TEST_CASE_FIXTURE(Tree, "a picture with a bad header is refused on opening or left out") {
  folder.write("class/good.png", grey(1));
  add_last_class();
  const fs::path bad = folder.path() / "class/bad.jpg";
  const auto check = [&](const std::string& reason) {
    options.set("on_error", "fail");
    refuses({bad, reason, "on_error: skip"});
    options.set("on_error", "skip");
    const OpenDataset data = open();
    CHECK(data.info().length == 2);
    CHECK(data.report().metrics.at("skipped_samples") == 1);
    CHECK(data.report().notes.find(reason) != std::string::npos);
    fs::remove(bad);
  };
  folder.write(bad, Png{.width = 16385, .height = 16384}.bytes());
  check("2^28");
  std::string jpeg = Jpeg{.cells = {{0}}}.bytes();
  folder.write(bad, jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xf0\x01\xf0\x01"));
  check("2^28");
  folder.write(bad, "");
  check("empty");
  folder.write(bad, "<html>404</html>");
  check("web page");
  folder.write(bad, "GIF89a");
  check("not a JPEG");
  fs::create_symlink("gone.jpg", bad);
  check("no such file");
  REQUIRE(mkfifo(bad.c_str(), 0600) == 0);
  check("not a regular file");

  folder.write("class/good.png", "");
  refuses({"only one class with pictures, zebra"});
  folder.write("zebra/a.png", "");
  refuses({"no entry is usable", "good.png"});
}

TEST_CASE_FIXTURE(Tree, "a picture that is cut short fails its batch or gives way to another") {
  const std::string whole = ramp(40, 40).bytes();
  folder.write("ant/a.png", grey(1));
  folder.write("bee/cut.png", whole.substr(0, whole.size() - 20));
  folder.write("cat/a.png", grey(3));
  check_refusal([&] { std::ignore = open().fill_all(); }, {"cut.png", "truncated"});

  options.set("on_error", "skip");
  OpenDataset data = open();
  std::set<Numbers> stand_ins;
  for (int64_t epoch = 0; epoch < 20; ++epoch) {
    const testing::Batch batch = data.fill({1}, epoch);
    stand_ins.insert({levels(batch).at(0), batch.values<int64_t>(1).at(0)});
  }
  CHECK(stand_ins == std::set<Numbers>{{1, 0}, {3, 2}});
  data.phase = PB_PHASE_INFER;
  CHECK(data.fill_all().groups == Numbers{0, 0, 2});
  CHECK(data.report().metrics.at("skipped_samples") == 1);
}

TEST_CASE_FIXTURE(Tree, "real pictures load from a class folder and a rotated one is upright") {
  const fs::path real = PLUGBENCH_SOURCE_DIR "/../shared/data/images";
  if (!fs::exists(real)) {
    MESSAGE("SKIPPED: there are no real pictures in ", real.string());
    return;
  }
  fs::create_directory_symlink(real, folder.path() / "real");
  add_last_class();
  options.set("crop", 56);
  const OpenDataset data = open();
  CHECK(data.info().length == 41 + 1);
  const Bytes all = data.fill_all().values<uint8_t>(0);
  // The first two are one photograph, with the orientations 1 and 6 and that digit drawn on it.
  constexpr size_t input_bytes = size_t{3} * 56 * 56;
  double difference = 0;
  for (size_t i = 0; i < input_bytes; ++i) {
    difference += std::abs(all[i] - all[input_bytes + i]);
  }
  CHECK(difference / input_bytes < 2);
}

}  // namespace
