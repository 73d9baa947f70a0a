#include "plugins/workloads/transformers/config.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/base/text/printable.hpp"
#include "core/base/text/strings.hpp"
#include "plugins/workloads/transformers/layers.hpp"
#include "plugins/workloads/transformers/rope.hpp"

namespace transformers {
namespace {

std::string model_type(const Settings& config) {
  const std::vector<std::string> known{"bert", "gpt2", "llama", "qwen2", "vit"};
  std::string type = config.text("model_type", "");
  if (std::ranges::count(known, type) == 0) {
    config.refuse("model_type", "but the known types are " + plugbench::joined(known));
  }
  return type;
}

void refuse_other_arithmetic(const Settings& config) {
  constexpr std::array<std::pair<const char*, const char*>, 8> unsupported{{
      {"quantization_config", "reads no quantized weights; use the model's unquantized release"},
      {"quantization", "reads no quantized weights; use the model's unquantized release"},
      {"pruned_heads", "gives every layer all of its heads"},
      {"per_layer_config", "makes all layers alike"},
      {"add_cross_attention", "has no encoder to attend to"},
      {"is_encoder_decoder", "has no encoder to attend to"},
      {"rope_interleaved", "pairs each element with the one half a head further on"},
      {"attention_chunk_size", "has no chunked attention"},
  }};
  for (const auto& [key, reason] : unsupported) {
    if (config.is_set(key)) {
      config.refuse(key, std::string("but plugbench ") + reason);
    }
  }
  for (const std::string& key : config.section("auto_map").keys()) {
    if (key.starts_with("AutoModel")) {
      config.refuse("auto_map",
                    "so the model has Python code of its own, which plugbench cannot follow; take "
                    "the key out if that code computes the same as the library's");
    }
  }
  if (config.text("position_embedding_type", "absolute") != "absolute") {
    config.refuse("position_embedding_type", "but plugbench has only 'absolute'");
  }
}

std::string read_activation(const Settings& config, const char* key, const char* fallback) {
  std::string name = config.text(key, fallback);
  if (const std::vector<std::string> known = activation_names();
      std::ranges::count(known, name) == 0) {
    config.refuse(key, "but the known activations are " + plugbench::joined(known));
  }
  return name;
}

int64_t width_of_each_head(const Settings& config, const char* key, const Architecture& model) {
  if (model.width % model.heads != 0) {
    config.refuse(key, "which does not divide the width of " + std::to_string(model.width));
  }
  return model.width / model.heads;
}

// For the heads that GPT-2 and Llama share.
double decoder_classifier_dropout(const Settings& config, Head head) {
  return head == Head::token_classifier
             ? config.rate("classifier_dropout", config.rate("hidden_dropout", 0.1))
             : 0;
}

void read_gpt2(const Settings& config, Architecture& model) {
  // The library also takes the names that its other models use.
  const auto either = [&](const char* usual, const char* own) {
    return config.has(usual) ? usual : own;
  };
  const char* heads_key = either("num_attention_heads", "n_head");
  model.family = Family::gpt2;
  model.layers = config.size(either("num_hidden_layers", "n_layer"), 12);
  model.width = config.size(either("hidden_size", "n_embd"), 768);
  model.heads = model.key_heads = config.size(heads_key, 12);
  model.head_width = width_of_each_head(config, heads_key, model);
  model.mlp_width = config.size("n_inner", 4 * model.width);
  model.activation = read_activation(config, "activation_function", "gelu_new");
  model.epsilon = config.positive("layer_norm_epsilon", 1e-5);
  model.scales_by_head_width = config.flag("scale_attn_weights", true);
  model.scales_by_depth = config.flag("scale_attn_by_inverse_layer_idx", false);
  model.vocabulary = config.size("vocab_size", 50257);
  model.positions_key = either("max_position_embeddings", "n_positions");
  model.positions = config.size(model.positions_key, 1024);
  model.dropout = {config.rate("embd_pdrop", 0.1), config.rate("attn_pdrop", 0.1),
                   config.rate("resid_pdrop", 0.1), decoder_classifier_dropout(config, model.head)};
  model.classifier_bias = model.head == Head::token_classifier;
}

// A window changes nothing in a sequence that it covers, so it only limits the length.
void limit_to_window(const Settings& config, bool is_qwen2, Architecture& model) {
  const bool has_window =
      is_qwen2 ? config.flag("use_sliding_window", false) && !config.is_null("sliding_window")
               : config.has("sliding_window");
  const int64_t full_layers =
      config.has("max_window_layers") ? config.integer("max_window_layers") : 28;
  bool slides = !is_qwen2 || full_layers < model.layers;
  if (config.has("layer_types")) {
    const std::vector<std::string> types = config.texts("layer_types");
    const int64_t sliding = std::ranges::count(types, "sliding_attention");
    if (sliding + std::ranges::count(types, "full_attention") != std::ssize(types)) {
      config.refuse("layer_types", "with others than 'full_attention' and 'sliding_attention'");
    }
    slides = sliding > 0;
  }
  if (has_window && slides && config.size("sliding_window", 4096) < model.positions) {
    model.positions = config.size("sliding_window", 4096);
    model.positions_key = "sliding_window, since plugbench has no attention that slides";
  }
}

void read_llama(const Settings& config, bool is_qwen2, Architecture& model) {
  model.family = Family::llama;
  model.layers = config.size("num_hidden_layers", 32);
  model.width = config.size("hidden_size", 4096);
  model.heads = config.size("num_attention_heads", 32);
  model.key_heads = config.size("num_key_value_heads", model.heads);
  if (model.heads % model.key_heads != 0) {
    config.refuse("num_key_value_heads", "which does not divide 'num_attention_heads'");
  }
  model.head_width = config.has("head_dim")
                         ? config.size("head_dim", 0)
                         : width_of_each_head(config, "num_attention_heads", model);
  model.mlp_width = config.size("intermediate_size", is_qwen2 ? 22016 : 11008);
  model.activation = read_activation(config, "hidden_act", "silu");
  model.epsilon = config.positive("rms_norm_eps", 1e-6);
  model.output_bias = !is_qwen2 && config.flag("attention_bias", false);
  model.qkv_bias = is_qwen2 || model.output_bias;
  model.mlp_bias = !is_qwen2 && config.flag("mlp_bias", false);
  model.vocabulary = config.size("vocab_size", is_qwen2 ? 151936 : 32000);
  model.positions = config.size(model.positions_key, is_qwen2 ? 32768 : 2048);
  model.rope = read_rope(config, model.positions);
  // Configs with these scalings often keep the length that the model was trained at.
  if (model.rope.scaling == Rope::Scaling::linear || model.rope.scaling == Rope::Scaling::yarn) {
    const double stretched = std::min(model.rope.original_positions * model.rope.factor, 1e15);
    if (static_cast<int64_t>(stretched) > model.positions) {
      model.positions = static_cast<int64_t>(stretched);
      model.positions_key += ", stretched by the rotary scaling";
    }
  }
  limit_to_window(config, is_qwen2, model);
  model.dropout.attention = config.rate("attention_dropout", 0);
  model.dropout.classifier = decoder_classifier_dropout(config, model.head);
  model.classifier_bias =
      model.head == Head::token_classifier && config.flag("token_classification_bias", true);
}

// What BERT and ViT share.
void read_encoder(const Settings& config, double usual_dropout, Architecture& model) {
  model.causal = false;
  model.layers = config.size("num_hidden_layers", 12);
  model.width = config.size("hidden_size", 768);
  model.heads = model.key_heads = config.size("num_attention_heads", 12);
  model.mlp_width = config.size("intermediate_size", 3072);
  model.activation = read_activation(config, "hidden_act", "gelu");
  model.epsilon = config.positive("layer_norm_eps", 1e-12);
  const double hidden = config.rate("hidden_dropout_prob", usual_dropout);
  model.dropout = {hidden, config.rate("attention_probs_dropout_prob", usual_dropout), hidden, 0};
}

void read_bert(const Settings& config, Architecture& model) {
  model.family = Family::bert;
  read_encoder(config, 0.1, model);
  model.causal = config.flag("is_decoder", false);
  model.head_width = width_of_each_head(config, "num_attention_heads", model);
  model.vocabulary = config.size("vocab_size", 30522);
  model.token_types = config.size("type_vocab_size", 2);
  model.positions = config.size(model.positions_key, 512);
  if (!config.has("pad_token_id") && !config.is_null("pad_token_id")) {
    model.padding_token = 0;
  }
  model.dropout.classifier = config.rate("classifier_dropout", model.dropout.residual);
  model.pooler_width = model.head == Head::none || model.head == Head::classifier ? model.width : 0;
}

std::array<int64_t, 2> read_sides(const Settings& config, const char* key, double fallback) {
  constexpr double longest = 1e6;
  const std::vector<double> sides = config.numbers(key, 2, fallback);
  for (const double side : sides) {
    if (side < 1 || side > longest || side != std::floor(side)) {
      config.refuse(key, "but must be in whole pixels, from 1 to a million");
    }
  }
  return {static_cast<int64_t>(sides[0]), static_cast<int64_t>(sides[1])};
}

void read_vit(const Settings& config, Architecture& model) {
  model.family = Family::vit;
  if (model.head != Head::none && model.head != Head::classifier) {
    config.refuse("model_type", "whose head can only be 'none' or 'classifier'");
  }
  read_encoder(config, 0, model);
  model.head_width = config.has("head_dim")
                         ? config.size("head_dim", 0)
                         : width_of_each_head(config, "num_attention_heads", model);
  model.qkv_bias = config.flag("qkv_bias", true);
  model.channels = config.size("num_channels", 3);
  model.image = read_sides(config, "image_size", 224);
  model.patch = read_sides(config, "patch_size", 16);
  if (model.head == Head::none) {
    model.pooler_width = config.size("pooler_output_size", model.width);
    model.pooler_activation = read_activation(config, "pooler_act", "tanh");
  }
}

void read_classes(const Settings& config, Architecture& model) {
  const int64_t named = std::ssize(config.section("id2label").keys());
  model.classes = config.size("num_labels", config.has("id2label") ? named : 2);
  const std::map<std::string, Problem> problems{
      {"", model.classes == 1 ? Problem::regression : Problem::by_target},
      {"single_label_classification", Problem::single_label},
      {"multi_label_classification", Problem::multi_label},
      {"regression", Problem::regression}};
  const auto found = problems.find(config.text("problem_type", ""));
  if (found == problems.end()) {
    config.refuse("problem_type",
                  "but must be regression, single_label_classification or "
                  "multi_label_classification");
  }
  model.problem = model.head == Head::classifier ? found->second : Problem::single_label;
}

}  // namespace

std::optional<Head> named_head(const Settings& config) {
  const std::string type = model_type(config);
  refuse_other_arithmetic(config);
  const std::vector<std::string> classes = config.texts("architectures");
  if (classes.empty()) {
    return std::nullopt;
  }
  constexpr std::array<std::pair<const char*, Head>, 9> endings{{
      {"model", Head::none},
      {"forcausallm", Head::language_model},
      {"lmheadmodel", Head::language_model},
      {"doubleheadsmodel", Head::language_model},
      {"formaskedlm", Head::language_model},
      {"forpretraining", Head::language_model},
      {"forsequenceclassification", Head::classifier},
      {"forimageclassification", Head::classifier},
      {"fortokenclassification", Head::token_classifier},
  }};
  for (const auto& [ending, head] : endings) {
    if (plugbench::lower_case(classes[0]) == type + ending) {
      return head;
    }
  }
  config.refuse("architectures", "as " + plugbench::in_quotes(classes[0]) +
                                     ", a head that plugbench does not have for a '" + type +
                                     "'; set model.head, which is 'none' for the body alone");
}

Architecture read_config(const Settings& config, Head head) {
  const std::string type = model_type(config);
  refuse_other_arithmetic(config);
  Architecture model;
  model.head = head;
  model.positions_key = "max_position_embeddings";
  if (config.has("pad_token_id")) {
    model.padding_token = config.integer("pad_token_id");
  }
  if (type == "gpt2") {
    read_gpt2(config, model);
  } else if (type == "bert") {
    read_bert(config, model);
  } else if (type == "vit") {
    read_vit(config, model);
  } else {
    read_llama(config, type == "qwen2", model);
  }
  if (config.flag("is_causal", model.causal) != model.causal) {
    config.refuse("is_causal", "which plugbench cannot change for a '" + type + "'");
  }
  model.tied = config.flag("tie_word_embeddings", model.family != Family::llama);
  if (config.is_set("initializer_range")) {
    model.weight_sigma = config.positive("initializer_range");
  }
  if (head == Head::classifier || head == Head::token_classifier) {
    read_classes(config, model);
  }
  return model;
}

}  // namespace transformers
