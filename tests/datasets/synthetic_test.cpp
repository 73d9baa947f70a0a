#include <algorithm>
#include <numeric>
#include <set>

#include "tests/datasets/open_dataset.hpp"
#include "tests/support/refusal.hpp"

namespace {

using testing::OpenDataset;

pb::DatasetRequest request(uint64_t seed = 0, pb::Options options = {}) {
  return {.options = std::move(options),
          .seed = seed,
          .batch_size = 8,
          .usual_shape = {3, 7, 5},
          .usual_classes = 6};
}

TEST_CASE("synthetic data takes the shape and classes of the model unless it is given its own") {
  const pb::DatasetInfo usual = OpenDataset("synthetic", request()).info();
  CHECK(usual.length == 64 * 8);
  CHECK(usual.flags == PB_DATASET_RANDOM);
  CHECK(usual.fields.at(0).shape == pb::Shape{3, 7, 5});
  CHECK(usual.fields.at(1).classes == 6);

  const auto options = pb::Options().set("shape", pb::Shape{2}).set("classes", 3).set("samples", 5);
  const pb::DatasetInfo own = OpenDataset("synthetic", request(0, options)).info();
  CHECK(own.length == 5);
  CHECK(own.fields.at(0).shape == pb::Shape{2});
  CHECK(own.fields.at(1).classes == 3);
  CHECK_FALSE(testing::has_test_split("synthetic", options));
}

TEST_CASE("synthetic data says which option to set when the model has no usual input") {
  testing::check_refusal([] { OpenDataset("synthetic", {}); }, {"dataset.shape"});
  testing::check_refusal([] { OpenDataset("synthetic", {.usual_shape = {4}}); },
                         {"dataset.classes"});
}

TEST_CASE("generated synthetic batches equal filled ones also where they wrap around") {
  const OpenDataset dataset("synthetic", request(3));
  std::vector<int64_t> samples;
  for (int64_t sample = 400; sample < 700; ++sample) {
    samples.push_back(sample % dataset.info().length);
  }
  CHECK(dataset.generate(400, 300) == dataset.fill(samples));
}

TEST_CASE("synthetic values are spread strictly between 0 and 1 and labels over every class") {
  const testing::Batch batch = OpenDataset("synthetic", request()).fill_all();
  const auto values = batch.values<float>(0);
  CHECK(std::ranges::min(values) > 0);
  CHECK(std::ranges::max(values) < 1);
  const double sum = std::accumulate(values.begin(), values.end(), 0.0);
  CHECK(std::abs(sum / static_cast<double>(values.size()) - 0.5) < 0.005);  // 4 standard errors
  const auto labels = batch.values<int64_t>(1);
  CHECK(std::ranges::min(labels) == 0);
  CHECK(std::ranges::max(labels) == 5);
}

TEST_CASE("a synthetic sample depends on the seed and its index alone") {
  const OpenDataset dataset("synthetic", request(1));
  const OpenDataset same("synthetic", request(1));
  const OpenDataset other("synthetic", request(2));
  CHECK(dataset.fill_all() == same.fill_all());
  CHECK(dataset.fill_all().fields[0] != other.fill_all().fields[0]);
  CHECK(dataset.fill_all().fields[1] != other.fill_all().fields[1]);
  CHECK(dataset.fill({9}).fields[0] != dataset.fill({10}).fields[0]);
  const auto alone = dataset.fill({9}).values<float>(0);
  const auto second_of_two = dataset.fill({4, 9}).values<float>(0);
  CHECK(std::equal(alone.rbegin(), alone.rend(), second_of_two.rbegin()));
}

TEST_CASE("synthetic data can have tokens, a label for each position, and categories") {
  pb::Options options;
  options.set("tokens", true).set("labelled_axes", 2).set("categories", pb::Shape{2, 9, 4});
  const OpenDataset dataset("synthetic", request(3, options));
  const std::vector<pb::Field> fields = dataset.info().fields;
  REQUIRE(fields.size() == 3);
  CHECK(fields[0].type == pb::int64);
  CHECK(fields[1].shape == pb::Shape{7, 5});
  CHECK(fields[2].name == "categories");
  CHECK(fields[2].shape == pb::Shape{3});

  const testing::Batch batch = dataset.fill_all();
  for (const int field : {0, 1}) {
    const auto first_sample = dataset.fill({0}).values<int64_t>(field);
    CHECK(std::ranges::min(first_sample) == 0);
    CHECK(std::ranges::max(first_sample) == 5);
    CHECK(first_sample != dataset.fill({1}).values<int64_t>(field));
  }
  pb::Shape largest(3);
  size_t place = 0;
  for (const int64_t category : batch.values<int64_t>(2)) {
    int64_t& most = largest[place++ % 3];
    most = std::max(most, category);
  }
  CHECK(largest == pb::Shape{1, 8, 3});
  CHECK(dataset.generate(510, 4) == dataset.fill({510, 511, 0, 1}));

  testing::check_refusal(
      [] { OpenDataset("synthetic", request(0, pb::Options().set("labelled_axes", 4))); },
      {"labelled_axes is 4", "[3, 7, 5]"});
}

pb::DatasetRequest listing_request(pb::Options options) {
  pb::DatasetRequest listing = request(3, std::move(options));
  listing.usual_fields = {{"ids", pb::int64, {5}, 7},
                          {"segments", pb::int64, {5}, 2},
                          {"pixels", pb::float16, {2, 3}},
                          pb::labels("language", 4)};
  return listing;
}

TEST_CASE("synthetic data has exactly the fields that the model lists") {
  const OpenDataset dataset("synthetic", listing_request(pb::Options().set("shape", pb::Shape{9})));
  const std::vector<pb::Field> fields = dataset.info().fields;
  REQUIRE(fields.size() == 4);
  CHECK(fields[0].shape == pb::Shape{9});
  CHECK(fields[1].shape == pb::Shape{9});
  CHECK(fields[2].shape == pb::Shape{2, 3});
  CHECK(fields[2].type == pb::float32);
  const testing::Batch batch = dataset.fill_all();
  for (const auto& [field, largest] : {std::pair{0, 6}, {1, 1}, {3, 3}}) {
    CHECK(std::ranges::min(batch.values<int64_t>(field)) == 0);
    CHECK(std::ranges::max(batch.values<int64_t>(field)) == largest);
  }
  CHECK(std::ranges::max(batch.values<float>(2)) < 1);
  CHECK(dataset.generate(510, 4) == dataset.fill({510, 511, 0, 1}));
}

TEST_CASE("the options of synthetic data fit the fields that the model lists, or are refused") {
  pb::DatasetRequest listing = listing_request(pb::Options().set("classes", 3).set("tokens", true));
  listing.usual_fields.push_back({"target", pb::int64, {5}, 7});
  std::vector<int64_t> classes;
  for (const pb::Field& field : OpenDataset("synthetic", listing).info().fields) {
    classes.push_back(field.classes);
  }
  CHECK(classes == std::vector<int64_t>{3, 2, 0, 4, 3});
  const auto open = [&] { OpenDataset("synthetic", listing); };
  listing.options = pb::Options().set("tokens", false);
  testing::check_refusal(open, {"'ids' as int64 [5]", "dataset.tokens"});
  listing.options = pb::Options().set("labelled_axes", 0);
  testing::check_refusal(open, {"'target' as int64 [5]", "dataset.labelled_axes"});
  listing.usual_fields.back().classes = 0;
  testing::check_refusal(open, {"'target'", "dataset.classes"});
}

TEST_CASE("synthetic masks hide nothing, and integers with no limit are valid as most things") {
  pb::DatasetRequest listing = request(3);
  listing.usual_fields = {{"input.1", pb::int32, {4}},     {"attention_mask", pb::int64, {4}},
                          {"pixelMask", pb::float32, {2}}, {"src_key_padding_mask", pb::uint8, {4}},
                          {"/length", pb::int32, {}},      {"flags", pb::uint8, {3}},
                          {"flag", pb::uint8, {}},         {"time", pb::float32, {}}};
  const auto levels = [](const OpenDataset& dataset, size_t field) {
    const auto values = dataset.fill_all().values<int64_t>(field);
    return std::set(values.begin(), values.end());
  };
  using Levels = std::set<int64_t>;
  const OpenDataset dataset("synthetic", listing);
  for (const auto& [field, expected] : std::map<size_t, Levels>{
           {0, {0, 1}}, {1, {1}}, {3, {0}}, {4, {1}}, {5, {0, 1}}, {6, {0, 1}}}) {
    CAPTURE(field);
    CHECK(dataset.info().fields.at(field).type == pb::int64);
    CHECK(levels(dataset, field) == expected);
  }
  CHECK(dataset.fill({5}).values<float>(2) == std::vector<float>{1, 1});
  CHECK(dataset.fill({5}).values<float>(7) != dataset.fill({6}).values<float>(7));
  CHECK(dataset.generate(510, 4) == dataset.fill({510, 511, 0, 1}));

  listing.options.set("classes", 3);
  const OpenDataset limited("synthetic", listing);
  CHECK(levels(limited, 0) == Levels{0, 1, 2});
  CHECK(levels(limited, 1) == Levels{1});
  CHECK(levels(limited, 4) == Levels{0, 1, 2});
  CHECK(levels(limited, 5) == Levels{0, 1});
}

}  // namespace
