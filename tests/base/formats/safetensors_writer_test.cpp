#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <plugbench/random.hpp>
#include <sstream>

#include "core/base/formats/safetensors/safetensors.hpp"
#include "tests/base/formats/safetensors_bytes.hpp"
#include "tests/support/refusal.hpp"
#include "tests/support/temporary_folder.hpp"

namespace {

using testing::check_refusal;
using Tensors = std::vector<pb::TensorInfo>;

void fill_with_index(size_t index, std::span<float> values) {
  std::ranges::fill(values, static_cast<float>(index));
}

struct Output {
  testing::TemporaryFolder folder;
  std::filesystem::path file = folder.write("w.safetensors", "earlier");

  [[nodiscard]] std::string bytes() const {
    std::ostringstream text;
    text << std::ifstream(file, std::ios::binary).rdbuf();
    return text.str();
  }

  void check_untouched() const {
    CHECK(bytes() == "earlier");
    CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
  }
};

TEST_CASE_FIXTURE(Output, "a written file has the bytes that the format describes") {
  safetensors::write(file, Tensors{{"w", {1, 2}}, {"b", {}}}, fill_with_index);
  const std::string header = R"({"__metadata__":{"format":"pt"},)"
                             R"("b":{"data_offsets":[8,12],"dtype":"F32","shape":[]},)"
                             R"("w":{"data_offsets":[0,8],"dtype":"F32","shape":[1,2]}}    )";
  CHECK(header.size() % 8 == 0);
  CHECK(bytes() == testing::safetensors_bytes(header, testing::bytes_of<float>({0, 0, 1})));
}

TEST_CASE_FIXTURE(Output, "integers are written as I64, and first, so that they are aligned") {
  safetensors::write(file, Tensors{{"a", {1}}, {"b", {2}, PB_TENSOR_INTEGER}}, fill_with_index);
  const std::string header = R"({"__metadata__":{"format":"pt"},)"
                             R"("a":{"data_offsets":[16,20],"dtype":"F32","shape":[1]},)"
                             R"("b":{"data_offsets":[0,16],"dtype":"I64","shape":[2]}}   )";
  CHECK(bytes() == testing::safetensors_bytes(
                       header, testing::bytes_of<int64_t>({1, 1}) + testing::bytes_of<float>({0})));
}

TEST_CASE_FIXTURE(Output, "random tensors with awkward names come back as they were written") {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    const pb::Random random(seed);
    Tensors tensors;
    for (int64_t i = 0; i < random.below(6, 0); ++i) {
      pb::Shape shape;
      for (int64_t axis = 0; axis < random.fork(i).below(6, 0); ++axis) {
        shape.push_back(random.fork(i).below(5, axis + 1));
      }
      tensors.push_back({"é \"\\\n" + std::to_string(i), shape});
    }
    const auto fill = [&random](size_t index, std::span<float> values) {
      for (int64_t i = 0; float& value : values) {
        value = random.fork(static_cast<int64_t>(index)).uniform(i++);
      }
    };
    safetensors::write(file, tensors, fill);
    const safetensors::Reader reader(file);
    CHECK(reader.entries().size() == tensors.size());
    for (size_t index = 0; index < tensors.size(); ++index) {
      const safetensors::Entry& entry = reader.entry(tensors[index].name);
      REQUIRE(entry.shape == tensors[index].shape);
      std::vector<float> expected(static_cast<size_t>(pb::element_count(entry.shape)));
      std::vector<float> values = expected;
      fill(index, expected);
      reader.read(entry, 0, values);
      CHECK(values == expected);
    }
  }
}

TEST_CASE_FIXTURE(Output, "a write that fails halfway leaves the earlier file and nothing else") {
  const auto fail_on_second = [](size_t index, std::span<float> /*values*/) {
    if (index == 1) {
      throw pb::Error("the device is lost");
    }
  };
  check_refusal([&] { safetensors::write(file, Tensors{{"a", {4}}, {"b", {4}}}, fail_on_second); },
                {"the device is lost"});
  check_untouched();
}

TEST_CASE_FIXTURE(Output, "running out of room is reported and leaves the earlier file") {
  rlimit usual{};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
  const rlimit small{65536, usual.rlim_max};
  const auto usual_handler = std::signal(SIGXFSZ, SIG_IGN);
  REQUIRE(setrlimit(RLIMIT_FSIZE, &small) == 0);
  CHECK_THROWS_WITH_AS(safetensors::write(file, Tensors{{"a", {65536}}}, fill_with_index),
                       doctest::Contains("w.safetensors: File too large"), std::system_error);
  CHECK(setrlimit(RLIMIT_FSIZE, &usual) == 0);
  std::signal(SIGXFSZ, usual_handler);
  check_untouched();
}

TEST_CASE_FIXTURE(Output, "names that the format cannot hold and a missing folder are refused") {
  const auto check_names = [this](const Tensors& tensors, const std::string& cause) {
    check_refusal([&] { safetensors::write(file, tensors, fill_with_index); }, {file, cause});
  };
  check_names({{"a", {1}}, {"a", {1}}}, "'a'");
  check_names({{"__metadata__", {1}}}, "'__metadata__'");
  check_names({{"\xff", {1}}}, "UTF-8");
  CHECK_THROWS_WITH_AS(safetensors::write(folder.path() / "no/w", {}, fill_with_index),
                       doctest::Contains("no/w: No such file"), std::system_error);
  check_untouched();
}

}  // namespace
