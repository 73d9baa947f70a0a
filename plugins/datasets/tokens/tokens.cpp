// Consecutive windows of the token ids in a file or a set of shards. The target is the same window,
// one token further on. No window spans two shards.
#include <algorithm>
#include <format>
#include <plugbench/dataset.hpp>

#include "core/base/system/files/file_pattern.hpp"
#include "core/base/text/strings.hpp"
#include "plugins/datasets/tokens/token_file.hpp"

namespace tokens {
namespace {

namespace fs = std::filesystem;

// As in `val.bin` and `fineweb_val_000000.bin`.
bool has_word(const fs::path& file, std::initializer_list<std::string_view> words) {
  const auto parts =
      plugbench::split(plugbench::lower_case(file.filename().string()), "._- 0123456789");
  return std::ranges::find_first_of(parts, words) != parts.end();
}

bool is_for_training(const fs::path& file) {
  return has_word(file, {"train", "training"});
}

// nanoGPT and llm.c keep both splits in one folder. A folder of one split may name its files as it
// likes, but nothing that `path` trains on may pass for a test split.
std::vector<fs::path> split_in(const fs::path& folder, const pb::DatasetRequest& request) {
  std::vector<fs::path> training;
  std::vector<fs::path> validation;
  std::vector<fs::path> test;
  for (const fs::path& file : plugbench::files_matching(folder / "*.bin")) {
    (is_for_training(file)                            ? training
     : has_word(file, {"val", "valid", "validation"}) ? validation
     : has_word(file, {"test"})                       ? test
                                                      : training)
        .push_back(file);
  }
  const std::vector<fs::path>& held_out = validation.empty() ? test : validation;
  if (request.split == PB_SPLIT_TRAIN) {
    return training.empty() ? held_out : training;
  }
  std::error_code ignored;
  if (held_out.empty() && !training.empty() &&
      (fs::equivalent(folder, request.options.text("path"), ignored) ||
       std::ranges::any_of(training, is_for_training))) {
    throw pb::Error(folder.string() +
                    ": the folder holds training data alone, with no 'val' or 'test' in the name "
                    "of a .bin file; name a file as dataset.test_path, or leave that out");
  }
  return held_out.empty() ? training : held_out;
}

std::vector<fs::path> files_of(const fs::path& path, const pb::DatasetRequest& request) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(path, ignored);
  if (!is_folder && !plugbench::is_pattern(path)) {
    return {path};
  }
  std::vector<fs::path> files =
      is_folder ? split_in(path, request) : plugbench::files_matching(path);
  if (files.empty()) {
    throw pb::NotFound(path.string() + (is_folder ? ": the folder holds no .bin file"
                                                  : ": no file matches this pattern"));
  }
  return files;
}

int64_t sequence_length(const pb::DatasetRequest& request) {
  if (request.options.has("sequence_length")) {
    return request.options.integer("sequence_length");
  }
  if (request.usual_shape.size() != 1) {
    throw pb::Error("the model has no usual number of tokens; set dataset.sequence_length");
  }
  return request.usual_shape[0];
}

// 0 where it is not known. A model that does not list its inputs predicts one of its classes.
int64_t vocabulary(const pb::DatasetRequest& request) {
  if (request.usual_fields.empty()) {
    return request.usual_shape.size() <= 1 ? request.usual_classes : 0;
  }
  const pb::Field& input = request.usual_fields[0];
  if (input.type != pb::int64) {
    throw pb::Error(std::format("the model reads '{}' as {} {}, not as tokens; use another dataset",
                                input.name, pb::to_string(input.type), pb::to_string(input.shape)));
  }
  return input.classes;
}

class Tokens {
 public:
  explicit Tokens(const pb::DatasetRequest& request)
      : vocabulary_(vocabulary(request)), width_(sequence_length(request)) {
    if (request.split == PB_SPLIT_TEST && !has_test_split(request.options)) {
      throw pb::NotFound("there is no test split; set dataset.test_path");
    }
    // The next tokens are no labels for a classifier, which can still infer.
    const pb::Field* target = request.usual_field("target");
    has_target_ = target == nullptr || !target->shape.empty();
    const std::string path =
        request.options.text(request.split == PB_SPLIT_TEST ? "test_path" : "path");
    int64_t longest = 0;
    for (const fs::path& file : files_of(path, request)) {
      const int64_t count = shards_.emplace_back(file).count();
      starts_.push_back(starts_.back() + std::max<int64_t>(count - 1, 0) / width_);
      longest = std::max(longest, count);
    }
    if (starts_.back() == 0) {
      throw pb::Error(std::format(
          "{}: {} {} tokens, but a sample needs {} and one more for its target; lower "
          "dataset.sequence_length, or use more data",
          path, shards_.size() == 1 ? "it has" : "its longest shard has", longest, width_));
    }
    check_spread();
  }

  static bool has_test_split(const pb::Options& options) { return options.has("test_path"); }

  [[nodiscard]] pb::DatasetInfo info() const {
    pb::DatasetInfo info{starts_.back(), {{"input", pb::int64, {width_}, vocabulary_}}};
    if (has_target_) {
      info.fields.push_back({"target", pb::int64, {width_}, vocabulary_});
    }
    return info;
  }

  void fill(const pb::Context& /*context*/, const pb::Fill& fill) const {
    fill.begin_stage("read");
    std::vector<int64_t> window(static_cast<size_t>(width_ + 1));
    for (int64_t row = 0; row < fill.rows(); ++row) {
      const auto start = std::ranges::upper_bound(starts_, fill.sample(row)) - 1;
      shards_[start - starts_.begin()].read((fill.sample(row) - *start) * width_, window,
                                            vocabulary_);
      std::copy_n(window.begin(), width_, fill.field(0).data<int64_t>() + row * width_);
      if (has_target_) {
        std::copy_n(window.begin() + 1, width_, fill.field(1).data<int64_t>() + row * width_);
      }
    }
  }

 private:
  // Finds the wrong tokenizer before any long work. It reads about a million tokens, in blocks from
  // the first token of each shard to its last, and so all of a small file.
  void check_spread() const {
    constexpr int64_t block_tokens = 4096;
    constexpr int64_t most_blocks = 256;
    std::vector<int64_t> block;
    for (const TokenFile& shard : shards_) {
      const int64_t blocks = std::min((shard.count() + block_tokens - 1) / block_tokens,
                                      std::max<int64_t>(most_blocks / std::ssize(shards_), 2));
      block.resize(static_cast<size_t>(std::min(block_tokens, shard.count())));
      for (int64_t i = 0; i < blocks; ++i) {
        shard.read((shard.count() - std::ssize(block)) * i / std::max<int64_t>(blocks - 1, 1),
                   block, vocabulary_);
      }
    }
  }

  int64_t vocabulary_;
  int64_t width_;
  bool has_target_ = true;
  std::vector<TokenFile> shards_;
  std::vector<int64_t> starts_{0};  // each shard's first sample, and then the length
};

}  // namespace
}  // namespace tokens

PB_PLUGIN("tokens", "1.0",
          pb::dataset<tokens::Tokens>("tokens", "tokenized text, as llm.c and nanoGPT save it")
              .option(pb::path("path",
                               "a file, a folder of shards, or a pattern such as `train_*.bin`")
                          .required())
              .option(pb::path("test_path", "the same, for evaluation, inference and generation"))
              .option(pb::integer("sequence_length",
                                  "tokens in a sample; by default the model's usual number")
                          .at_least(1))
              .defaults("{pipeline: {mode: prefetch, shuffle: true}}"))
