#include <algorithm>
#include <format>
#include <plugbench/error.hpp>

#include "core/base/formats/safetensors/shards.hpp"
#include "core/base/formats/yaml/option.hpp"
#include "core/base/system/process/environment.hpp"
#include "core/base/text/file_name.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"
#include "core/tools/fetch/fetch.hpp"
#include "core/tools/fetch/hub_store.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

constexpr const char* weights_name = "model.safetensors";
constexpr const char* index_name = "model.safetensors.index.json";

// A benchmark reads none of these, but with them `transformers` can use the same snapshot.
constexpr const char* companion_names =
    "generation_config.json preprocessor_config.json processor_config.json tokenizer.json "
    "tokenizer_config.json tokenizer.model special_tokens_map.json added_tokens.json "
    "chat_template.jinja vocab.json vocab.txt merges.txt spiece.model sentencepiece.bpe.model";

// It becomes a path below the snapshot. Its ending keeps an index from naming a pickle.
bool is_shard_name(const std::string& name) {
  constexpr size_t longest = 255;
  const std::vector<std::string> parts = split(name, "/");
  return name.size() <= longest && name.ends_with(".safetensors") && printable(name) == name &&
         joined(parts, "/") == name && std::ranges::all_of(parts, is_plain_name);
}

// Throws pb::Error.
std::vector<std::string> shards_in(const fs::path& index) {
  constexpr size_t most_shards = 10'000;
  std::vector<std::string> names;
  for (const fs::path& file : safetensors::files_of_index(index)) {
    names.push_back(file.string().substr(index.parent_path().native().size() + 1));
    if (!is_shard_name(names.back())) {
      throw pb::Error("it names the shard " + in_quotes(names.back()) +
                      ", which is no .safetensors file within the folder of the index");
    }
  }
  if (names.size() > most_shards) {
    throw pb::Error("it names over 10,000 shards");
  }
  return names;
}

fs::path cached_snapshot(const HubName& name, const std::string& typed) {
  const std::optional<fs::path> snapshot = find_hub_snapshot(name);
  const auto has = [&](const std::string& file) {
    return snapshot && fs::exists(*snapshot / file);
  };
  if (!snapshot || !has("config.json") ||
      !(has(weights_name) ||
        (has(index_name) && std::ranges::all_of(shards_in(*snapshot / index_name), has)))) {
    throw Refusal(std::format(
        "{} is not whole in {}, and HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE forbids a download; "
        "unset it",
        typed, hub_repository_folder(name).parent_path().string()));
  }
  return *snapshot;
}

[[noreturn]] void refuse_without_safetensors(const HubName& name, const HubClient& client) {
  const std::vector<HubFile> pickles =
      client.find({"pytorch_model.bin", "pytorch_model.bin.index.json"});
  if (pickles.empty()) {
    throw Refusal(
        std::format("{} has neither {} nor {}, so nothing was downloaded; plugbench "
                    "reads weights only as safetensors",
                    name.repository, weights_name, index_name));
  }
  throw Refusal(std::format(
      "{0} has its weights only as a pickle ({1}), which can run code when it is read, so nothing "
      "was downloaded.\nIf you trust it, convert it to safetensors with the class that its "
      "config.json names under 'architectures', and run that folder:\n"
      "  python -c \"import transformers; "
      "transformers.CLASS.from_pretrained('{0}', revision='{2}').save_pretrained('converted')\"",
      name.repository, pickles.front().name, name.revision));
}

std::vector<HubFile> find_shards(const HubFile& index, const HubClient& client, HubStore& store) {
  constexpr int64_t largest_index_bytes = int64_t{1} << 27;
  if (index.bytes > largest_index_bytes) {
    client.fail(index.name, bytes_text(index.bytes) + " is too large for an index");
  }
  store.store({index});
  std::vector<std::string> names;
  try {
    names = shards_in(store.path_of(index));
  } catch (const pb::Error& fault) {
    client.fail(index.name, printable(fault.what()));
  }
  std::vector<HubFile> shards = client.find(names);
  const auto missing = std::ranges::mismatch(names, shards, {}, {}, &HubFile::name).in1;
  if (missing != names.end()) {
    client.fail(*missing, "the index names this shard, and the repository does not have it");
  }
  return shards;
}

}  // namespace

fs::path fetch_model(const FetchRequest& request, const Search& search, FetchProgress progress) {
  const std::optional<HubName> name = parse_hub_name(request.name);
  if (!name) {
    throw Refusal(in_quotes(request.name) +
                  " is no name of a model on the hub; write OWNER/NAME or OWNER/NAME@REVISION, as "
                  "in openai-community/gpt2");
  }
  if (request.to) {
    throw Refusal(
        "--to is for datasets. A model goes into the Hugging Face cache; set HF_HUB_CACHE to have "
        "that elsewhere");
  }
  if (const std::string offline = variable("HF_HUB_OFFLINE");
      parse_boolean(offline.empty() ? variable("TRANSFORMERS_OFFLINE") : offline).value_or(false)) {
    fs::path snapshot = cached_snapshot(*name, request.name);
    progress.print("Offline, so this is the cached copy, unchecked.\n");
    return snapshot;
  }
  const HubClient client(*name, request.from, search.program);
  HubStore store(*name, client, std::move(progress));
  // Where there are both, `transformers` also takes the single file.
  std::vector<HubFile> weights = client.find({weights_name, index_name});
  if (weights.empty()) {
    refuse_without_safetensors(*name, client);
  }
  weights.resize(1);
  if (weights.front().name == index_name) {
    weights = find_shards(weights.front(), client, store);
  }
  std::vector<HubFile> files = client.find(split(companion_names, " "));
  files.push_back(client.config());
  files.insert(files.end(), weights.begin(), weights.end());
  store.store(files);
  return store.publish();
}

}  // namespace plugbench
