// The five models: four that options size, and one that reads a Hugging Face folder.
#include <plugbench/abi/network.h>

#include <plugbench/files.hpp>
#include <plugbench/inputs.hpp>

#include "plugins/workloads/transformers/evaluator.hpp"
#include "plugins/workloads/transformers/huggingface.hpp"

namespace transformers {
namespace {

Architecture sized_by(const pb::Options& options, Family family) {
  Architecture model;
  model.family = family;
  model.causal = family == Family::gpt2 || family == Family::llama;
  model.layers = options.integer("layers");
  model.width = options.integer("width");
  model.heads = model.key_heads = options.integer("heads");
  if (!options.has("head_width") && model.width % model.heads != 0) {
    throw pb::Error("the " + std::to_string(model.heads) + " heads must divide the width of " +
                    std::to_string(model.width));
  }
  model.head_width =
      options.has("head_width") ? options.integer("head_width") : model.width / model.heads;
  model.mlp_width = options.has("mlp_width") ? options.integer("mlp_width") : 4 * model.width;
  const double rate = options.real("dropout");
  model.dropout = {rate, rate, rate, rate};
  if (model.reads_text()) {
    model.vocabulary = options.integer("vocabulary");
    model.positions = options.integer("positions");
    model.positions_key = "model.positions";
  }
  return model;
}

Model open_gpt2(const pb::Options& options) {
  Architecture model = sized_by(options, Family::gpt2);
  model.activation = "gelu_new";
  model.epsilon = 1e-5;
  return {model};
}

Model open_llama(const pb::Options& options) {
  Architecture model = sized_by(options, Family::llama);
  model.key_heads = options.integer("key_heads");
  model.activation = "silu";
  model.epsilon = 1e-5;
  model.dropout = {.attention = model.dropout.attention};
  model.qkv_bias = options.boolean("qkv_bias");
  model.output_bias = model.mlp_bias = false;
  model.tied = options.boolean("tied");
  model.rope.theta = options.real("rope_theta");
  return {model};
}

Model open_bert(const pb::Options& options) {
  Architecture model = sized_by(options, Family::bert);
  model.activation = "gelu";
  model.epsilon = 1e-12;
  model.token_types = 2;
  model.padding_token = 0;
  if (options.has("labels")) {
    model.head = Head::classifier;
    model.classes = options.integer("labels");
    model.pooler_width = model.width;
  }
  return {model};
}

Model open_vit(const pb::Options& options) {
  constexpr int64_t imagenet_classes = 1000;
  Architecture model = sized_by(options, Family::vit);
  model.activation = "gelu";
  model.epsilon = 1e-12;
  model.dropout.classifier = 0;
  model.channels = options.integer("channels");
  model.image.fill(options.integer("image_size"));
  model.patch.fill(options.integer("patch_size"));
  model.head = Head::classifier;
  model.classes = options.has("classes") ? options.integer("classes") : imagenet_classes;
  return {model};
}

using Open = Model (*)(const pb::Options&);

template <Open Opener>
std::vector<pb::Field> fields_of(const pb::Options& options, int32_t phase) {
  return usual_fields(Opener(options).architecture, options, phase);
}

// As pb::network, but it passes the phase on: only training needs a target.
template <Open Opener>
pb::Component transformer(const char* name, const char* summary) {
  static const PbNetworkInterface table{
      PB_NETWORK_INTERFACE_SIZE,
      [](const PbGraph* raw, const PbValues* values, const PbError* error) {
        return pb::guard(error, [&] {
          pb::Graph g(raw);
          const pb::Options options(values);
          describe(g, Opener(options), options, static_cast<int32_t>(pb::copy_of(raw).phase));
        });
      }};
  return pb::Component(PB_KIND_MODEL, name, summary)
      .offers({PB_NETWORK_ID, &table})
      .offers(pb::inputs<fields_of<Opener>>())
      .offers(pb::evaluator<Quality>())
      .option(pb::choice("storage",
                         "of the weights, to infer or generate; by default the precision's",
                         {"bf16", "int8", "int4"}))
      .defaults(
          "{batch_size: 4, dataset: synthetic,"
          " optimizer: {type: adam, learning_rate: 0.0001, weight_decay: 0.01, decoupled: true}}");
}

pb::Option size_option(const char* name, const char* help, const char* usual = nullptr) {
  constexpr double largest = 1e12;
  return pb::integer(name, help).at_least(1).at_most(largest).defaults_to(usual);
}

pb::Option length_option(const char* name, const char* help) {
  constexpr double longest = 1 << 20;
  return pb::integer(name, help).at_least(1).at_most(longest);
}

pb::Option sequence_length_option() {
  return length_option("sequence_length",
                       "tokens in a sample or prompt, where the dataset leaves that open; by "
                       "default 128, or as many as fit");
}

pb::Option new_tokens_option() {
  return length_option("new_tokens", "that generation adds to each prompt").defaults_to("128");
}

pb::Option dropout_option(const char* help) {
  return pb::real("dropout", help).at_least(0).below(1);
}

// The options of a model of the base size, which GPT-2, BERT and ViT share.
pb::Component base_sized(pb::Component component, const char* dropout) {
  return component.option(size_option("layers", "of attention and an MLP", "12"))
      .option(size_option("width", "of each token's state", "768"))
      .option(size_option("heads", "of attention", "12"))
      .option(size_option("mlp_width", "by default four times the width"))
      .option(dropout_option("the share that training drops").defaults_to(dropout));
}

pb::Component with_text(pb::Component component, const char* vocabulary, const char* positions) {
  return component.option(size_option("vocabulary", "how many different tokens", vocabulary))
      .option(size_option("positions", "the longest sequence", positions))
      .option(sequence_length_option());
}

pb::Component gpt2() {
  const pb::Component sized =
      base_sized(transformer<open_gpt2>("gpt2", "GPT-2, by default of 124M parameters"), "0");
  return with_text(sized, "50257", "1024").option(new_tokens_option());
}

pb::Component llama() {
  const pb::Component sized =
      transformer<open_llama>("llama", "Llama or Qwen2, by default in the sizes of SmolLM2-135M")
          .option(size_option("layers", "of attention and an MLP", "30"))
          .option(size_option("width", "of each token's state", "576"))
          .option(size_option("heads", "of queries", "9"))
          .option(size_option("key_heads", "of keys and values; they divide `heads`", "3"))
          .option(size_option("head_width", "by default the width over the heads"))
          .option(size_option("mlp_width", "of the gated MLP", "1536"))
          .option(pb::boolean("qkv_bias", "biases on queries, keys and values, as in Qwen2")
                      .defaults_to("false"))
          .option(pb::boolean("tied", "the head shares the table of tokens").defaults_to("true"))
          .option(pb::real("rope_theta", "the base of the rotary positions")
                      .above(0)
                      .defaults_to("100000"))
          .option(dropout_option("the share of attention that training drops").defaults_to("0"));
  return with_text(sized, "49152", "8192").option(new_tokens_option());
}

pb::Component bert() {
  const pb::Component sized = base_sized(
      transformer<open_bert>("bert", "BERT, by default as a masked LM of the base size"), "0");
  return with_text(sized, "30522", "512")
      .option(size_option("labels", "makes it a classifier of sequences, with this many classes")
                  .at_least(2));
}

pb::Component vit() {
  return base_sized(transformer<open_vit>("vit", "the vision transformer, by default ViT-B/16"),
                    "0")
      .option(length_option("image_size", "pixels on each side").defaults_to("224"))
      .option(length_option("patch_size", "pixels on each side of a token").defaults_to("16"))
      .option(size_option("channels", "of a picture", "3"))
      .option(size_option("classes", "outputs; by default the dataset's, or 1000"));
}

pb::Component huggingface() {
  return transformer<open_huggingface>("huggingface",
                                       "a Hugging Face folder of GPT-2, Llama, Qwen2, BERT or ViT")
      .offers(pb::files<obvious_experiment>("path"))
      .option(pb::path("path", "a folder with config.json and safetensors, or a fetched hub name")
                  .or_name()
                  .required())
      .option(pb::choice("weights", "random ones need only config.json", {"pretrained", "random"})
                  .defaults_to("pretrained"))
      .option(pb::choice("head", "by default the one that config.json names",
                         {"none", "language_model", "classifier", "token_classifier"}))
      .option(dropout_option("replaces all of the config's rates"))
      .option(pb::boolean("normalize", "pixels from 0 to 1, as the model's image processor does"))
      .option(sequence_length_option())
      .option(new_tokens_option());
}

}  // namespace
}  // namespace transformers

PB_PLUGIN("transformers", "1.0", transformers::gpt2(), transformers::llama(), transformers::bert(),
          transformers::vit(), transformers::huggingface())
