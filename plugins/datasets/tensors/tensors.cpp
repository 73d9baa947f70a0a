// Samples from a safetensors file, or a set of shards, in which each tensor is a field.
#include <format>

#include "plugins/datasets/masks.hpp"
#include "plugins/datasets/tensors/field_reader.hpp"

namespace tensors {
namespace {

// The model's name for its main input, or else "input".
std::string input_name(const SampleFile& file, const pb::DatasetRequest& request) {
  const std::string usual = request.usual_fields.empty() ? "input" : request.usual_fields[0].name;
  return file.names().contains(usual) || !file.names().contains("input") ? usual : "input";
}

// Files that were saved for the transformers library have its names.
void require_own_names(const SampleFile& file, const std::string& input, bool needs_target) {
  std::string advice;
  for (const char* name : {"input_ids", "pixel_values"}) {
    if (advice.empty() && !file.names().contains(input) && file.names().contains(name)) {
      advice = std::format("'{}' to '{}'", name, input);
    }
  }
  const char* missing = advice.empty() ? "target" : input.c_str();
  if ((needs_target || !advice.empty()) && !file.names().contains("target") &&
      file.names().contains("labels")) {
    advice += std::string(advice.empty() ? "" : " and ") + "'labels' to 'target'";
  }
  if (!advice.empty()) {
    throw pb::Error(std::format("{}: tensor '{}' is missing; rename {}{}", file.path(), missing,
                                advice,
                                file.names().contains("pixel_values")
                                    ? ""
                                    : ". A language model's 'target' must be already shifted, so "
                                      "that it holds the next token at each position"));
  }
}

// The fields of one split: the main input, the target if there is one, and the others by name.
class Split {
 public:
  Split(const std::string& path, const pb::DatasetRequest& request)
      : file_(path), model_lists_inputs_(!request.usual_fields.empty()) {
    const std::string input = input_name(file_, request);
    const pb::Field* usual_target = request.usual_field("target");
    require_own_names(file_, input, !model_lists_inputs_ || usual_target != nullptr);
    add_input(file_.column(input), request);
    // Only a model that lists its inputs is known to cope without a target.
    if (!model_lists_inputs_ || (input != "target" && file_.names().contains("target"))) {
      add("target", usual_target).make_target(usual_target, model_lists_inputs_);
    }
    for (const std::string& name : file_.names()) {
      if (name != input && name != "target") {
        add_further(name, request.usual_field(name));
      }
    }
    apply_scale(request.options.has("scale") ? request.options.real("scale") : 1);
  }

  [[nodiscard]] const std::vector<FieldReader>& readers() const { return readers_; }
  [[nodiscard]] int64_t length() const { return readers_[0].column().whole().shape[0]; }

  // One model serves both splits, so it can use only the fields that both have, and it needs the
  // highest class even when that occurs in only one of them.
  void match(const Split& other) {
    for (auto reader = readers_.begin() + 1; reader != readers_.end();) {
      const pb::Field& ours = reader->field();
      const pb::Field* theirs = other.field(ours.name);
      const bool is_target = ours.name == "target";
      if (is_target && theirs != nullptr && ours.classes > 0) {
        reader->raise_classes(theirs->classes);
      }
      const bool common =
          theirs != nullptr && theirs->type == ours.type && theirs->shape == ours.shape;
      // The host refuses two splits that still differ, should a case use both.
      reader = common || is_target || is_needed(ours) ? reader + 1 : readers_.erase(reader);
    }
  }

 private:
  [[nodiscard]] const pb::Field* field(const std::string& name) const {
    const auto found = std::ranges::find_if(
        readers_, [&](const FieldReader& reader) { return reader.field().name == name; });
    return found != readers_.end() ? &found->field() : nullptr;
  }

  // A model lists only what it must have, so a mask, known by its shape or its name, is never
  // dropped without a word either.
  [[nodiscard]] bool is_needed(const pb::Field& field) const {
    return listed_.contains(field.name) ||
           (model_lists_inputs_ &&
            (field.shape == readers_[0].field().shape || field.name == "attention_mask"));
  }

  void add_input(const Column& column, const pb::DatasetRequest& request) {
    const pb::Options& options = request.options;
    const safetensors::Entry& entry = column.whole();
    const pb::Field* usual = model_lists_inputs_ ? request.usual_fields.data() : nullptr;
    const bool has_tokens = options.has("tokens") && options.boolean("tokens");
    if (has_tokens && !safetensors::is_integer(entry.type)) {
      throw pb::Error(std::format("{}: tensor '{}' holds {}, but dataset.tokens needs integers",
                                  file_.path(), entry.name, pb::to_string(entry.type)));
    }
    FieldReader& input = readers_.emplace_back(file_.path(), column, usual, has_tokens);
    if (has_tokens && input.field().type != pb::int64) {
      throw pb::Error("the model reads '" + entry.name + "' as reals; leave out dataset.tokens");
    }
    input.make_input(usual);
  }

  // To the main input and those that the model lists beside it, where they are reals and no masks.
  void apply_scale(double scale) {
    bool applies = false;
    for (FieldReader& reader : readers_) {
      const pb::Field& field = reader.field();
      if (field.type != pb::int64 &&
          (&reader == readers_.data() ||
           (listed_.contains(field.name) && !masks::is_mask(field.name)))) {
        reader.set_scale(static_cast<float>(scale));
        applies = true;
      }
    }
    if (scale != 1 && !applies) {
      throw pb::Error("'" + readers_[0].field().name +
                      "' is read as tokens; leave out dataset.scale");
    }
  }

  FieldReader& add(const std::string& name, const pb::Field* usual) {
    return readers_.emplace_back(file_.path(), file_.column_beside(readers_[0].column(), name),
                                 usual, true);
  }

  // A file may also hold anything else, such as a table of the classes.
  void add_further(const std::string& name, const pb::Field* usual) {
    if (usual != nullptr) {
      listed_.insert(name);
    }
    pb::Field stored{name};
    try {
      const Column column = file_.column(name);
      stored.shape.assign(column.whole().shape.begin() + 1, column.whole().shape.end());
      add(name, usual);
    } catch (const pb::Error&) {
      if (is_needed(stored)) {
        throw;
      }
    }
  }

  SampleFile file_;
  bool model_lists_inputs_;
  std::set<std::string> listed_;
  std::vector<FieldReader> readers_;
};

std::string path_of(const pb::DatasetRequest& request) {
  if (request.split == PB_SPLIT_TEST && !request.options.has("test_path")) {
    throw pb::NotFound("there is no test split; set dataset.test_path");
  }
  return request.options.text(request.split == PB_SPLIT_TEST ? "test_path" : "path");
}

class Tensors {
 public:
  explicit Tensors(const pb::DatasetRequest& request) : split_(path_of(request), request) {
    for (const FieldReader& reader : split_.readers()) {
      reader.check_start();
    }
    const char* other = request.split == PB_SPLIT_TEST ? "path" : "test_path";
    try {
      if (request.options.has(other)) {
        split_.match(Split(request.options.text(other), request));
      }
    } catch (const pb::Error&) {
      return;  // a fault in the other split is reported if and when that split is opened
    }
  }

  static bool has_test_split(const pb::Options& options) { return options.has("test_path"); }

  [[nodiscard]] pb::DatasetInfo info() const {
    pb::DatasetInfo info{split_.length(), {}};
    for (const FieldReader& reader : split_.readers()) {
      info.fields.push_back(reader.field());
    }
    return info;
  }

  // Consecutive samples take one read.
  void fill(const pb::Context& /*context*/, const pb::Fill& fill) const {
    fill.begin_stage("read");
    for (int64_t first = 0, end = 1; first < fill.rows(); first = end++) {
      while (end < fill.rows() && fill.sample(end) == fill.sample(end - 1) + 1) {
        ++end;
      }
      for (int index = 0; const FieldReader& reader : split_.readers()) {
        reader.read(fill.sample(first), fill.field(index++), first, end - first);
      }
    }
  }

 private:
  Split split_;
};

}  // namespace
}  // namespace tensors

PB_PLUGIN("tensors", "1.0",
          pb::dataset<tensors::Tensors>("tensors", "your own samples, from safetensors files")
              .option(pb::path("path", "holds `input` [N, ...] and `target`; integers are labels")
                          .required())
              .option(pb::path("test_path", "the same, for evaluation and inference"))
              .option(pb::boolean("tokens", "`input` stays an integer, and does not become fp32"))
              .option(pb::real("scale", "multiplies the inputs that become fp32").above(0))
              .defaults("{pipeline: {mode: prefetch, shuffle: true}}"))
