#include "plugins/workloads/transformers/checkpoint.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/formats/safetensors/shards.hpp"
#include "core/base/text/printable.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"

namespace transformers {
namespace {

// Older releases saved these beside the weights, though they follow from the config.
bool is_derived(const std::string& name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with("embeddings.position_ids") || name.ends_with("embeddings.token_type_ids") ||
         name.ends_with("rotary_emb.inv_freq");
}

// The library saves the second of each pair, but a ViT's state_dict() has the first.
constexpr std::array<std::pair<const char*, const char*>, 7> vit_names{{
    {"layers.", "encoder.layer."},
    {".q_proj.", ".attention.query."},
    {".k_proj.", ".attention.key."},
    {".v_proj.", ".attention.value."},
    {".o_proj.", ".output.dense."},
    {".mlp.fc1.", ".intermediate.dense."},
    {".mlp.fc2.", ".output.dense."},
}};

std::string first_few(std::vector<std::string> names) {
  constexpr size_t most_shown = 4;
  const size_t count = names.size();
  names.resize(std::min(count, most_shown));
  std::ranges::transform(names, names.begin(), plugbench::in_quotes);
  return plugbench::joined(names) +
         (count > most_shown ? " and " + std::to_string(count - most_shown) + " more" : "");
}

}  // namespace

Checkpoint::Checkpoint(const std::filesystem::path& weights, Family family)
    : path_(weights), family_(family) {
  for (const std::filesystem::path& file : safetensors::list_all_shards(weights)) {
    if (std::error_code error; !std::filesystem::exists(file, error)) {
      throw pb::Error(file.string() + ": this shard is missing; copy or fetch the model again");
    }
    const auto reader = std::make_shared<const safetensors::Reader>(file);
    for (const auto& [name, entry] : reader->entries()) {
      const Stored tensor{file, reader, &entry};
      if (const auto [other, is_new] = tensors_.emplace(key_of(name), tensor); !is_new) {
        throw tensor.refusal("is the same weight as " +
                             plugbench::in_quotes(other->second.entry->name) + " in " +
                             other->second.file + "; keep one of them");
      }
    }
  }
}

// The name as the library saves it in a model with no head.
std::string Checkpoint::key_of(std::string name) const {
  // The first two are put there by torch.compile and DataParallel.
  name = plugbench::replaced(name, "_orig_mod.", "");
  for (const std::string& prefix : {std::string("module."), body_prefix(family_)}) {
    name.erase(0, name.starts_with(prefix) ? prefix.size() : 0);
  }
  name = plugbench::replaced(name, "LayerNorm.gamma", "LayerNorm.weight");
  name = plugbench::replaced(name, "LayerNorm.beta", "LayerNorm.bias");
  if (family_ == Family::vit) {
    for (const auto& [in_memory, saved] : vit_names) {
      name = plugbench::replaced(name, in_memory, saved);
    }
  }
  return name;
}

bool Checkpoint::has(const std::string& name) const {
  return tensors_.contains(key_of(name));
}

bool Checkpoint::differ(const std::string& one, const std::string& other) const {
  if (!has(one) || !has(other)) {
    return false;
  }
  const Stored& a = tensors_.at(key_of(one));
  const Stored& b = tensors_.at(key_of(other));
  if (a.entry->shape != b.entry->shape) {
    return true;
  }
  constexpr int64_t piece = 1 << 16;
  const int64_t count = pb::element_count(a.entry->shape);
  std::vector<float> left;
  std::vector<float> right;
  for (int64_t first = 0; first < count && left == right; first += piece) {
    left.resize(static_cast<size_t>(std::min(piece, count - first)));
    right.resize(left.size());
    a.read(first, left);
    b.read(first, right);
  }
  return left != right;
}

void Checkpoint::merge(const std::string& name, const std::string& other) {
  if (auto tensor = tensors_.extract(key_of(other))) {
    tensor.key() = key_of(name);
    tensors_.insert(std::move(tensor));
  }
}

void Checkpoint::load(pb::Graph& g, const WeightShapes& weights) const {
  std::map<std::string, Stored> left = tensors_;
  std::vector<std::string> missing;
  for (const auto& [name, shape] : weights) {
    const auto found = left.extract(key_of(name));
    if (!found) {
      missing.push_back(name);
      continue;
    }
    const Stored& tensor = found.mapped();
    if (safetensors::is_integer(tensor.entry->type)) {
      throw tensor.refusal("holds " + pb::to_string(tensor.entry->type) +
                           "; weights must be reals, so use the model's unquantized release");
    }
    if (tensor.entry->shape != shape) {
      throw tensor.refusal("has the shape " + pb::to_string(tensor.entry->shape) +
                           ", but config.json calls for " + pb::to_string(shape));
    }
    g.load_weight(name, [tensor](int64_t first, int64_t count, float* values) {
      tensor.read(first, {values, static_cast<size_t>(count)});
    });
  }
  std::vector<std::string> unused;
  for (const auto& [key, tensor] : left) {
    if (!is_derived(key)) {
      unused.push_back(tensor.entry->name);
    }
  }
  if (!missing.empty()) {
    throw pb::Error(path_ +
                    ": tensors that config.json calls for are missing: " + first_few(missing) +
                    (unused.empty() ? "" : ", while these are not used: " + first_few(unused)) +
                    "; check that the two belong together, and model.head");
  }
  if (!unused.empty()) {
    g.note("the model does not use " + plugbench::counted(std::ssize(unused), "tensor") +
           " of its checkpoint: " + first_few(unused));
  }
}

void Checkpoint::Stored::read(int64_t first, std::span<float> values) const {
  reader->read(*entry, first, values);
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    throw refusal("holds NaN or infinity; use weights from before their training diverged");
  }
}

pb::Error Checkpoint::Stored::refusal(const std::string& fault) const {
  return pb::Error(file + ": tensor " + plugbench::in_quotes(entry->name) + " " + fault);
}

}  // namespace transformers
