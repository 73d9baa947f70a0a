#include "plugins/workloads/transformers/huggingface.hpp"

#include <algorithm>

#include "plugins/workloads/transformers/bodies.hpp"
#include "plugins/workloads/transformers/config.hpp"
#include "plugins/workloads/transformers/folder.hpp"
#include "plugins/workloads/transformers/heads.hpp"

namespace transformers {
namespace {

std::optional<Head> chosen_head(const pb::Options& options, const Settings& config) {
  if (!options.has("head")) {
    return named_head(config);
  }
  const std::map<std::string, Head> heads{{"none", Head::none},
                                          {"language_model", Head::language_model},
                                          {"classifier", Head::classifier},
                                          {"token_classifier", Head::token_classifier}};
  return heads.at(options.text("head"));
}

// For a config that names no class. `body` is the model with no head.
Head head_by_tensors(const Architecture& body, const std::optional<Checkpoint>& tensors) {
  if (!tensors) {
    return body.reads_text() ? Head::language_model : Head::classifier;
  }
  if (tensors->has("score.weight") || tensors->has("classifier.weight")) {
    // Of the classifiers of text, those of tokens have a bias, or in BERT no pooler.
    const bool of_tokens = body.family == Family::bert
                               ? !tensors->has("pooler.dense.weight")
                               : tensors->has("score.bias") || tensors->has("classifier.bias");
    return of_tokens && body.reads_text() ? Head::token_classifier : Head::classifier;
  }
  const bool predicts = body.family == Family::bert
                            ? tensors->has("cls.predictions.transform.dense.weight")
                            : body.reads_text() && (body.tied || tensors->has("lm_head.weight"));
  return predicts ? Head::language_model : Head::none;
}

// As in the library, a tied table may be stored under either name or both, and two that differ
// stay apart.
void settle_tying(Architecture& model, Checkpoint& tensors) {
  const std::string table = token_table(model.family) + ".weight";
  const std::string output = output_layer(model.family) + ".weight";
  model.tied = model.tied && !tensors.differ(table, output);
  if (model.tied) {
    tensors.merge(table, output);
    tensors.merge("cls.predictions.bias", "cls.predictions.decoder.bias");
  } else {
    tensors.merge("cls.predictions.decoder.bias", "cls.predictions.bias");
  }
}

Normalization read_normalization(const std::filesystem::path& folder, size_t channels) {
  constexpr double usual = 0.5;  // of ViT's image processor
  const std::filesystem::path file = folder / "preprocessor_config.json";
  if (std::error_code error; !std::filesystem::exists(file, error)) {
    return {{usual}, {usual}};
  }
  const Settings processor(file);
  if (!processor.flag("do_normalize", true)) {
    return {{0}, {1}};
  }
  Normalization given{processor.numbers("image_mean", channels, usual),
                      processor.numbers("image_std", channels, usual)};
  if (std::ranges::min(given.deviations) <= 0) {
    processor.refuse("image_std", "but must be above 0");
  }
  return given;
}

}  // namespace

Model open_huggingface(const pb::Options& options) {
  const std::string path = options.text("path");
  const std::filesystem::path file = find_config(path);
  const Settings config(file);
  const std::optional<Head> head = chosen_head(options, config);
  Model model;
  Architecture& architecture = model.architecture;
  architecture = read_config(config, head.value_or(Head::none));
  check_sizes(architecture);
  if (options.text("weights") == "pretrained") {
    model.checkpoint.emplace(find_weights(path), architecture.family);
  }
  if (!head) {
    architecture = read_config(config, head_by_tensors(architecture, model.checkpoint));
  }
  if (model.checkpoint && architecture.head == Head::language_model) {
    settle_tying(architecture, *model.checkpoint);
  }
  if (model.checkpoint && architecture.head == Head::none &&
      !model.checkpoint->has("pooler.dense.weight")) {
    architecture.pooler_width = 0;
  }
  if (options.has("dropout")) {
    // Only where the family has a dropout at all.
    const double rate = options.real("dropout");
    const double hidden = architecture.family == Family::llama ? 0 : rate;
    const bool in_head =
        architecture.family == Family::bert || architecture.head == Head::token_classifier;
    architecture.dropout = {hidden, rate, hidden, in_head ? rate : 0};
  }
  if (options.has("normalize") && options.boolean("normalize")) {
    if (architecture.reads_text()) {
      throw pb::Error("'normalize' is for pictures, and this model reads tokens");
    }
    model.normalization =
        read_normalization(file.parent_path(), static_cast<size_t>(architecture.channels));
  }
  return model;
}

std::optional<std::string> obvious_experiment(const std::string& path) {
  if (!names_model(path)) {
    return std::nullopt;
  }
  // From the config alone, since the command line may yet ask for random weights or another head.
  const Settings config(find_config(path));
  const Architecture body = read_config(config, Head::none);
  bool generates = false;
  try {
    generates =
        body.causal && named_head(config).value_or(Head::language_model) == Head::language_model;
  } catch (const pb::Error&) {
    return "{phase: infer}";  // planning refuses the head, unless model.head replaces it
  }
  if (!generates) {
    return "{phase: infer}";
  }
  // One request takes seconds on a CPU, and is itself many steps of decoding.
  std::string keys = "{phase: generate, batch_size: 1, measure: {repeats: 3, warmup_steps: 1}";
  if (constexpr int64_t usual_request = 256; body.positions < usual_request) {
    keys += ", model: {new_tokens: " + std::to_string((body.positions + 1) / 2) + "}";
  }
  return keys + "}";
}

}  // namespace transformers
