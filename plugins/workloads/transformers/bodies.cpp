#include "plugins/workloads/transformers/bodies.hpp"

#include <cmath>

namespace transformers {
namespace {

// GPT-2 keeps its matrices as [inputs, outputs].
pb::Node gpt2_linear(Layers& layers, pb::Node x, int64_t outputs, double sigma,
                     const std::string& name) {
  const pb::Shape shape{layers.g.shape(x).back(), outputs};
  const pb::Node matrix = layers.matrix(name + ".weight", shape, sigma);
  const pb::Node bias = layers.weight(name + ".bias", {outputs}, pb::constant(0));
  return layers.g.op("linear", {x, matrix, bias}, pb::Spec(name).transposed());
}

pb::Node gpt2_body(Layers& layers, const Text& text) {
  const Architecture& model = layers.model;
  const double sigma = model.weight_sigma;
  // So that the sum of all residual branches starts no larger in a deeper model.
  const double branch_sigma = sigma / std::sqrt(2 * static_cast<double>(model.layers));
  pb::Node x = layers.embed_tokens(text.tokens, layers.body + token_table(model.family));
  x = layers.g.add(x, layers.lookup(text.positions, model.positions, layers.body + "wpe"),
                   layers.body + "wpe.add");
  x = layers.dropout(x, model.dropout.embedding, layers.body + "wpe");
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    const std::string block = layers.body + "h." + std::to_string(layer) + ".";
    pb::Node y = layers.norm(x, block + "ln_1");
    y = gpt2_linear(layers, y, 3 * model.width, sigma, block + "attn.c_attn");
    const std::vector<pb::Node> parts = layers.g.split(y, -1, 3, block + "attn.split");
    y = layers.attend({layers.split_heads(parts[0], block + "attn.q"),
                       layers.split_heads(parts[1], block + "attn.k"),
                       layers.split_heads(parts[2], block + "attn.v")},
                      text.mask, layer, block + "attn");
    y = gpt2_linear(layers, y, model.width, branch_sigma, block + "attn.c_proj");
    x = layers.residual(x, y, block + "attn");

    y = layers.norm(x, block + "ln_2");
    y = gpt2_linear(layers, y, model.mlp_width, sigma, block + "mlp.c_fc");
    y = layers.activate(y, model.activation, block + "mlp");
    y = gpt2_linear(layers, y, model.width, branch_sigma, block + "mlp.c_proj");
    x = layers.residual(x, y, block + "mlp");
  }
  return x;
}

pb::Node llama_body(Layers& layers, const Text& text) {
  const Architecture& model = layers.model;
  pb::Graph& g = layers.g;
  const pb::Node cosines = g.gather(text.cosines, text.positions, layers.body + "rotary_emb.cos");
  const pb::Node sines = g.gather(text.sines, text.positions, layers.body + "rotary_emb.sin");
  pb::Node x = layers.embed_tokens(text.tokens, layers.body + token_table(model.family));
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    const std::string block = layers.body + "layers." + std::to_string(layer) + ".";
    pb::Node y = layers.norm(x, block + "input_layernorm");
    Projections heads = layers.project(y, block + "self_attn.", {"q_proj", "k_proj", "v_proj"});
    heads.queries = g.rotary(heads.queries, cosines, sines, block + "self_attn.q_rotary");
    heads.keys = g.rotary(heads.keys, cosines, sines, block + "self_attn.k_rotary");
    y = layers.attend(heads, text.mask, layer, block + "self_attn");
    y = layers.linear(y, model.width, model.output_bias, block + "self_attn.o_proj");
    x = layers.residual(x, y, block + "self_attn");

    y = layers.norm(x, block + "post_attention_layernorm");
    pb::Node gate = layers.linear(y, model.mlp_width, model.mlp_bias, block + "mlp.gate_proj");
    gate = layers.activate(gate, model.activation, block + "mlp");
    y = layers.linear(y, model.mlp_width, model.mlp_bias, block + "mlp.up_proj");
    y = g.multiply(gate, y, block + "mlp.gate");
    y = layers.linear(y, model.width, model.mlp_bias, block + "mlp.down_proj");
    x = layers.residual(x, y, block + "mlp");
  }
  return x;
}

pb::Node encoder_mlp(Layers& layers, pb::Node x, const std::string& block) {
  const pb::Node y = layers.linear(x, layers.model.mlp_width, true, block + "intermediate.dense");
  return layers.linear(layers.activate(y, layers.model.activation, block + "intermediate"),
                       layers.model.width, true, block + "output.dense");
}

pb::Node bert_body(Layers& layers, const Text& text) {
  const Architecture& model = layers.model;
  pb::Graph& g = layers.g;
  const std::string tables = layers.body + "embeddings.";
  const pb::Node types = text.types ? *text.types : g.integer_constant({1, 1}, {0});
  pb::Node x = layers.embed_tokens(text.tokens, layers.body + token_table(model.family));
  x = g.add(x, layers.lookup(types, model.token_types, tables + "token_type_embeddings"),
            tables + "token_type_embeddings.add");
  x = g.add(x, layers.lookup(text.positions, model.positions, tables + "position_embeddings"),
            tables + "position_embeddings.add");
  x = layers.dropout(layers.norm(x, tables + "LayerNorm"), model.dropout.embedding,
                     layers.body + "embeddings");
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    const std::string block = layers.body + "encoder.layer." + std::to_string(layer) + ".";
    pb::Node y =
        layers.attend(layers.project(x, block + "attention.self.", {"query", "key", "value"}),
                      text.mask, layer, block + "attention.self");
    y = layers.linear(y, model.width, true, block + "attention.output.dense");
    x = layers.norm(layers.residual(x, y, block + "attention.output"),
                    block + "attention.output.LayerNorm");
    x = layers.norm(layers.residual(x, encoder_mlp(layers, x, block), block + "output"),
                    block + "output.LayerNorm");
  }
  return x;
}

// The class token and then the patches, row by row.
pb::Node vit_embeddings(Layers& layers, pb::Node pixels) {
  const Architecture& model = layers.model;
  pb::Graph& g = layers.g;
  const std::string name = layers.body + "embeddings";
  const std::string projection = name + ".patch_embeddings.projection";
  const pb::Shape patch(model.patch.begin(), model.patch.end());
  const pb::Node filters =
      layers.weight(projection + ".weight", {model.width, model.channels, patch[0], patch[1]});
  const pb::Node bias = layers.weight(projection + ".bias", {model.width}, pb::constant(0));
  pb::Node x =
      g.op("conv", {pixels, filters, bias},
           pb::Spec(projection).set("outputs", model.width).set("window", patch).stride(patch));
  const int64_t batch = g.shape(x)[0];
  x = g.reshape(g.transpose(x, {0, 2, 3, 1}), {batch, -1, model.width});
  const pb::Node first = layers.weight(name + ".cls_token", {1, 1, model.width});
  x = g.concat({g.broadcast(first, {batch, 1, model.width}), x}, name + ".concat");
  x = g.add(x, layers.weight(name + ".position_embeddings", {1, g.shape(x)[1], model.width}),
            name + ".add");
  return layers.dropout(x, model.dropout.embedding, name);
}

}  // namespace

pb::Node text_body(Layers& layers, const Text& text) {
  switch (layers.model.family) {
    case Family::gpt2: return gpt2_body(layers, text);
    case Family::llama: return llama_body(layers, text);
    default: return bert_body(layers, text);
  }
}

pb::Node vit_body(Layers& layers, pb::Node pixels) {
  pb::Node x = vit_embeddings(layers, pixels);
  for (int64_t layer = 0; layer < layers.model.layers; ++layer) {
    const std::string block = layers.body + "encoder.layer." + std::to_string(layer) + ".";
    pb::Node y = layers.norm(x, block + "layernorm_before");
    y = layers.attend(layers.project(y, block + "attention.attention.", {"query", "key", "value"}),
                      std::nullopt, layer, block + "attention.attention");
    y = layers.linear(y, layers.model.width, true, block + "attention.output.dense");
    x = layers.residual(x, y, block + "attention.output");
    y = encoder_mlp(layers, layers.norm(x, block + "layernorm_after"), block);
    x = layers.residual(x, y, block + "output");
  }
  return x;
}

pb::Node final_norm(Layers& layers, pb::Node states) {
  switch (layers.model.family) {
    case Family::gpt2: return layers.norm(states, layers.body + "ln_f");
    case Family::llama: return layers.norm(states, layers.body + "norm");
    case Family::vit: return layers.norm(states, layers.body + "layernorm");
    default: return states;  // each of BERT's layers ends in a norm
  }
}

std::string token_table(Family family) {
  switch (family) {
    case Family::gpt2: return "wte";
    case Family::llama: return "embed_tokens";
    default: return "embeddings.word_embeddings";
  }
}

}  // namespace transformers
