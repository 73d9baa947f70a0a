#include <sys/resource.h>

#include <plugbench/random.hpp>

#include "tests/base/formats/safetensors_bytes.hpp"
#include "tests/datasets/open_dataset.hpp"
#include "tests/support/refusal.hpp"
#include "tests/support/temporary_folder.hpp"

namespace {

using testing::bytes_of;
using testing::OpenDataset;
using testing::StoredTensor;

StoredTensor inputs(int64_t samples) {
  return {"input", "U8", {samples, 2}, std::string(static_cast<size_t>(2 * samples), '\1')};
}

StoredTensor labels(const std::vector<int64_t>& values) {
  return {"target", "I64", {std::ssize(values)}, bytes_of(values)};
}

struct Splits {
  testing::TemporaryFolder folder;
  pb::Options options;
  std::vector<pb::Field> usual;

  void write(const std::vector<StoredTensor>& tensors, const std::string& option = "path") {
    const std::string bytes = testing::safetensors_bytes(tensors);
    options.set(option, folder.write(option + ".safetensors", bytes).string());
  }
  OpenDataset open(int32_t split = PB_SPLIT_TRAIN) {
    return {"tensors", {.options = options, .split = split, .usual_fields = usual}};
  }
  void check_refused(const std::vector<StoredTensor>& tensors, const std::string& cause) {
    write(tensors);
    testing::check_refusal([this] { open(); }, {"path.safetensors: ", cause});
  }
};

TEST_CASE_FIXTURE(Splits, "tensors gives the rows that are asked for in any order") {
  constexpr int64_t length = 12;
  std::vector<float> values;
  std::vector<int64_t> targets;
  for (int64_t sample = 0; sample < length; ++sample) {
    values.insert(values.end(), {static_cast<float>(sample), -static_cast<float>(sample)});
    targets.push_back(sample % 5);
  }
  write({{"input", "F32", {length, 1, 2}, bytes_of(values)}, labels(targets)});
  const OpenDataset dataset = open();
  CHECK(dataset.info().length == length);
  CHECK(dataset.info().fields.at(0).shape == pb::Shape{1, 2});
  CHECK(dataset.info().fields.at(1).shape.empty());
  CHECK(dataset.info().fields.at(1).classes == 5);
  for (uint64_t seed = 0; seed < 50; ++seed) {
    CAPTURE(seed);
    const pb::Random random(seed);
    std::vector<int64_t> samples;
    values.clear();
    targets.clear();
    for (int64_t row = 0, sample = 0; row <= random.below(20, -1); ++row) {
      // Half of the rows follow the one before.
      sample = (sample + (random.below(2, 2 * row) == 0 ? 1 : random.below(length, 2 * row + 1)));
      sample %= length;
      samples.push_back(sample);
      values.insert(values.end(), {static_cast<float>(sample), -static_cast<float>(sample)});
      targets.push_back(sample % 5);
    }
    CHECK(dataset.fill(samples).values<float>(0) == values);
    CHECK(dataset.fill(samples).values<int64_t>(1) == targets);
  }
}

TEST_CASE_FIXTURE(Splits, "tensors converts inputs and real targets of each type to fp32") {
  for (const auto& [type, data] : {std::pair{"F16", bytes_of<uint16_t>({0x4000, 0x5a40})},
                                   {"BF16", bytes_of<uint16_t>({0x4000, 0x4348})},
                                   {"F64", bytes_of<double>({2, 200})},
                                   {"U8", bytes_of<uint8_t>({2, 200})}}) {
    write({{"input", type, {2}, data},
           {"target", "F64", {2, 2, 1}, bytes_of<double>({-1, 0.5, 3, 4})}});
    const OpenDataset dataset = open();
    CHECK(dataset.info().fields.at(0).shape == pb::Shape{1});
    CHECK(dataset.info().fields.at(0).scale == 1);
    CHECK(dataset.info().fields.at(1).shape == pb::Shape{2, 1});
    CHECK(dataset.info().fields.at(1).classes == 0);
    CHECK(dataset.fill({1, 0}).values<float>(0) == std::vector<float>{200, 2});
    CHECK(dataset.fill({1, 0}).values<float>(1) == std::vector<float>{3, 4, -1, 0.5});
  }
}

TEST_CASE_FIXTURE(Splits, "tensors takes a column of narrow integers as labels") {
  write({inputs(2), {"target", "I32", {2, 1}, bytes_of<int32_t>({3, 1})}});
  CHECK(open().info().fields.at(1).shape.empty());
  CHECK(open().fill_all().values<int64_t>(1) == std::vector<int64_t>{3, 1});
}

TEST_CASE_FIXTURE(Splits, "tensors keeps tokens that fp32 would round as integers") {
  options.set("tokens", true);
  write({{"input", "I32", {2, 1}, bytes_of<int32_t>({7, 16777217})}, labels({0, 1})});
  CHECK(open().fill({1, 0}).values<int64_t>(0) == std::vector<int64_t>{16777217, 7});
  check_refused({{"input", "F32", {1}, bytes_of<float>({7})}, labels({0})}, "needs integers");
}

TEST_CASE_FIXTURE(Splits, "each tensor with a row for every sample of both splits is a field") {
  const StoredTensor ids{"ids", "I32", {2, 2}, bytes_of<int32_t>({1, 2, 3, 4})};
  const StoredTensor ages{"ages", "F64", {2}, bytes_of<double>({0.5, 1.5})};
  write(
      {inputs(2), labels({0, 1}), ids, ages, {"table", "U8", {3}, "abc"}, {"one", "U8", {}, "a"}});
  REQUIRE(open().info().fields.size() == 4);
  CHECK(open().info().fields[2].name == "ages");
  CHECK(open().fill({1, 0}).values<float>(2) == std::vector<float>{1.5, 0.5});
  CHECK(open().fill({1, 0}).values<int64_t>(3) == std::vector<int64_t>{3, 4, 1, 2});

  write({inputs(2), labels({0, 1}), ids}, "test_path");
  for (const int32_t split : {PB_SPLIT_TRAIN, PB_SPLIT_TEST}) {
    REQUIRE(open(split).info().fields.size() == 3);
    CHECK(open(split).info().fields[2].name == "ids");
  }
}

TEST_CASE_FIXTURE(Splits, "both splits of tensors count the classes of both files") {
  write({inputs(2), labels({0, 2})});
  CHECK_FALSE(testing::has_test_split("tensors", options));
  testing::check_refusal([this] { open(PB_SPLIT_TEST); }, {"test_path"}, PB_NOT_FOUND);
  for (const auto& [label, classes] : {std::pair{6, 7}, {1, 3}}) {
    write({inputs(1), labels({label})}, "test_path");
    CHECK(testing::has_test_split("tensors", options));
    CHECK(open().info().fields.at(1).classes == classes);
    CHECK(open(PB_SPLIT_TEST).info().fields.at(1).classes == classes);
    CHECK(open(PB_SPLIT_TEST).fill_all().values<int64_t>(1) == std::vector<int64_t>{label});
  }
}

TEST_CASE_FIXTURE(Splits, "a fault in one split of tensors does not stop the other") {
  write({inputs(2), labels({0, 2})});
  write({inputs(1)}, "test_path");
  CHECK(open().info().fields.at(1).classes == 3);
  testing::check_refusal([this] { open(PB_SPLIT_TEST); }, {"test_path.safetensors", "'target'"});
  std::filesystem::remove(options.text("test_path"));
  CHECK(open().info().length == 2);
  testing::check_refusal([this] { open(PB_SPLIT_TEST); }, {"test_path.safetensors"}, PB_NOT_FOUND);
}

TEST_CASE_FIXTURE(Splits, "tensors refuses missing or misshapen tensors and stray labels by name") {
  check_refused({labels({0})}, "'input' is missing");
  check_refused({inputs(1)}, "'target' is missing");
  check_refused({inputs(3), labels({0, 1})}, "'input' has 3 samples, but tensor 'target' has 2");
  check_refused({inputs(0), labels({})}, "'input' has the shape [0, 2]");
  check_refused({inputs(1), {"target", "U8", {}, "\1"}}, "'target' has the shape []");
  check_refused({inputs(1), labels({INT64_MAX})}, "the label 9223372036854775807");
  std::vector<int64_t> many(20000);
  many.back() = -100;
  check_refused({inputs(20000), labels(many)}, "the label -100 in sample 19999");
}

TEST_CASE_FIXTURE(Splits, "the memory of tensors does not grow with the file") {
  const auto peak_kibibytes = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  // 256 MiB of zeros, as a sparse file.
  const std::string header = testing::safetensors_bytes(
      R"({"input":{"dtype":"F32","shape":[1024,65536],"data_offsets":[0,268435456]},)"
      R"("target":{"dtype":"U8","shape":[1024],"data_offsets":[268435456,268436480]}})",
      "");
  const std::filesystem::path file = folder.write("large.safetensors", header);
  std::filesystem::resize_file(file, header.size() + 268436480);
  options.set("path", file.string());
  const int64_t before = peak_kibibytes();
  const OpenDataset dataset = open();
  CHECK(dataset.fill({1023, 0}).values<float>(0).back() == 0);
  CHECK(peak_kibibytes() - before < 32768);
}

StoredTensor token_rows(const std::string& name, const std::vector<int64_t>& values) {
  return {name, "I64", {std::ssize(values) / 2, 2}, bytes_of(values)};
}

struct LanguageSplits : Splits {
  LanguageSplits() { usual = {{"input", pb::int64, {8}, 50}, {"target", pb::int64, {8}, 50}}; }
};

TEST_CASE_FIXTURE(LanguageSplits, "tensors gives a model that lists its inputs tokens and a mask") {
  write({{"input", "I32", {2, 2}, bytes_of<int32_t>({1, 2, 3, 49})},
         token_rows("target", {2, -100, 4, 5}),
         {"attention_mask", "BOOL", {2, 2}, bytes_of<uint8_t>({1, 0, 1, 1})}});
  const OpenDataset dataset = open();
  CHECK(dataset.info().fields.at(0).classes == 50);
  CHECK(dataset.info().fields.at(1).classes == 50);
  CHECK(dataset.fill({1, 0}).values<int64_t>(0) == std::vector<int64_t>{3, 49, 1, 2});
  CHECK(dataset.fill({1, 0}).values<int64_t>(1) == std::vector<int64_t>{4, 5, 2, -100});
  CHECK(dataset.fill({1, 0}).values<int64_t>(2) == std::vector<int64_t>{1, 1, 1, 0});

  write({token_rows("input", {1, 2})});
  CHECK(open().info().fields.size() == 1);
  write({{"input", "U8", {1, 1}, "\1"}, {"target", "U8", {1, 1}, "\2"}});
  CHECK(open().info().fields.at(1).shape == pb::Shape{1});
  usual[1] = pb::labels("target", 2);
  write({token_rows("input", {1, 2, 3, 4}), labels({-100, 4})});
  CHECK(open().info().fields.at(1).classes == 5);
}

TEST_CASE_FIXTURE(LanguageSplits, "tensors refuses on opening what a language model cannot read") {
  const StoredTensor input = token_rows("input", {1, 2, 3, 4});
  check_refused(
      {token_rows("input", {1, 2, 3, 50})},
      "'input' has the token 50 in sample 1, at position 1, outside the model's vocabulary of 50");
  check_refused({token_rows("input", {1, 2, -100, 4})}, "token -100 in sample 1, at position 0");
  check_refused({input, token_rows("target", {1, -1, 3, 4})}, "'target' has the token -1");
  check_refused({{"input", "F32", {1, 1}, bytes_of<float>({1})}}, "reads integers");
  check_refused({{"input", "U8", {3}, "\1\2\3"}}, "save it as [1, 3]");
  check_refused({input, token_rows("attention_mask", {1, 1})}, "'attention_mask' has 1");
  check_refused({token_rows("input_ids", {1, 2}), token_rows("labels", {1, 2})},
                "rename 'input_ids' to 'input' and 'labels' to 'target'");
  check_refused({input, token_rows("labels", {1, 2, 3, 4})}, "must be already shifted");
  check_refused({token_rows("pixel_values", {1, 2})}, "rename 'pixel_values' to 'input'");
}

TEST_CASE_FIXTURE(Splits, "tensors reads the fields of a model that has its own names") {
  usual = {{"input_ids", pb::int64, {2}, 5}, {"weights", pb::float32, {2}}};
  write({token_rows("weights", {7, 8}), token_rows("input_ids", {1, 2})});
  CHECK(open().fill_all().values<int64_t>(0) == std::vector<int64_t>{1, 2});
  CHECK(open().fill_all().values<float>(1) == std::vector<float>{7, 8});
  check_refused({token_rows("input", {1, 5})}, "'input' has the token 5");
}

TEST_CASE_FIXTURE(Splits, "tensors serves any name, type and rank that a model lists") {
  usual = {{"input.1", pb::float32, {2}},
           {"/a/b", pb::int32, {}},
           {"onnx::Where_0", pb::uint8, {}},
           {"right", pb::float32, {}},
           {"right_mask", pb::float32, {}}};
  options.set("scale", 0.5);
  write({{"input.1", "F16", {1, 1, 2}, bytes_of<uint16_t>({0x4000, 0x5a40})},
         {"/a/b", "I32", {1}, bytes_of<int32_t>({-7})},
         {"onnx::Where_0", "BOOL", {1, 2}, bytes_of<uint8_t>({0, 1})},
         {"right", "U8", {1}, "\6"},
         {"right_mask", "U8", {1}, "\1"}});
  const OpenDataset dataset = open();
  std::vector<pb::Shape> shapes;
  for (const pb::Field& field : dataset.info().fields) {
    shapes.push_back(field.shape);
  }
  CHECK(shapes == std::vector<pb::Shape>{{1, 2}, {}, {2}, {}, {}});
  const testing::Batch batch = dataset.fill_all();
  CHECK(batch.values<float>(0) == std::vector<float>{1, 100});
  CHECK(batch.values<int64_t>(1) == std::vector<int64_t>{-7});
  CHECK(batch.values<int64_t>(2) == std::vector<int64_t>{0, 1});
  CHECK(batch.values<float>(3) == std::vector<float>{3});
  CHECK(batch.values<float>(4) == std::vector<float>{1});
}

TEST_CASE_FIXTURE(Splits, "a target of tensors with a label for each position may hold -100") {
  write({inputs(2), token_rows("target", {-100, 3, 0, -100})});
  CHECK(open().info().fields.at(1).classes == 4);
  CHECK(open().fill_all().values<int64_t>(1) == std::vector<int64_t>{-100, 3, 0, -100});
  check_refused({inputs(2), token_rows("target", {0, 3, -1, 0})}, "the label -1 in sample 1");
}

TEST_CASE_FIXTURE(Splits, "the scale of tensors multiplies a real or byte input and nothing else") {
  options.set("scale", 0.25);
  for (const auto& [type, data] :
       {std::pair{"U8", bytes_of<uint8_t>({2, 200})}, {"F32", bytes_of<float>({2, 200})}}) {
    write({{"input", type, {2}, data}, {"target", "F32", {2}, bytes_of<float>({3, 4})}});
    CHECK(open().fill_all().values<float>(0) == std::vector<float>{0.5, 50});
    CHECK(open().fill_all().values<float>(1) == std::vector<float>{3, 4});
  }
  options.set("tokens", true);
  write({inputs(1), labels({0})});
  testing::check_refusal([this] { open(); }, {"leave out dataset.scale"});
}

}  // namespace
