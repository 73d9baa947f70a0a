#include <algorithm>
#include <format>
#include <set>

#include "core/base/formats/json.hpp"
#include "core/base/system/process/environment.hpp"
#include "core/base/text/file_name.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/terminal.hpp"
#include "core/base/text/units.hpp"
#include "core/tools/fetch/fetch.hpp"
#include "core/tools/fetch/hub_store.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

constexpr const char* weights_name = "model.safetensors";
constexpr const char* index_name = "model.safetensors.index.json";

// A benchmark reads none of these, but with them `transformers` can use the same snapshot.
std::vector<std::string> companion_names() {
  return {"generation_config.json",
          "preprocessor_config.json",
          "processor_config.json",
          "tokenizer.json",
          "tokenizer_config.json",
          "tokenizer.model",
          "special_tokens_map.json",
          "added_tokens.json",
          "chat_template.jinja",
          "vocab.json",
          "vocab.txt",
          "merges.txt",
          "spiece.model",
          "sentencepiece.bpe.model"};
}

// It becomes a path below the snapshot. Its ending keeps an index from naming a pickle.
bool is_shard_name(const std::string& name) {
  constexpr size_t longest = 255;
  const std::vector<std::string> parts = split(name, "/");
  return name.size() <= longest && name.ends_with(".safetensors") && printable(name) == name &&
         joined(parts, "/") == name && std::ranges::all_of(parts, is_plain_name);
}

// Throws JsonError.
std::vector<std::string> shards_in(const fs::path& index) {
  constexpr size_t most_shards = 10'000;
  std::map<std::string, std::string> files_by_tensor;
  unpack_key(parse_json(read_file(index)), "weight_map", files_by_tensor);
  std::set<std::string> names;
  for (const auto& [tensor, name] : files_by_tensor) {
    if (!is_shard_name(name)) {
      throw JsonError("it names the shard " + in_quotes(name) +
                      ", which is no .safetensors file within the repository");
    }
    names.insert(name);
  }
  if (names.empty() || names.size() > most_shards) {
    throw JsonError("its 'weight_map' must name from 1 to 10,000 files");
  }
  return {names.begin(), names.end()};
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

// Returns where each of them is.
std::vector<fs::path> store_files(const std::vector<HubFile>& files, const HubStore& store,
                                  const FetchProgress& progress) {
  store.require_room(files);
  int64_t total_bytes = 0;
  for (const HubFile& file : files) {
    total_bytes += file.bytes;
  }
  int64_t done_bytes = 0;
  std::vector<fs::path> paths;
  for (const HubFile& file : files) {
    const HubStore::Stored stored = store.store(file, [&](int64_t bytes, const char* activity) {
      progress.show(static_cast<double>(done_bytes + bytes) /
                        static_cast<double>(std::max<int64_t>(total_bytes, 1)),
                    std::format("{} of {}  {}", bytes_text(done_bytes + bytes),
                                bytes_text(total_bytes), trimmed(activity + (" " + file.name))));
    });
    done_bytes += file.bytes;
    paths.push_back(stored.path);
    const std::string how = stored.was_there ? "already there"
                            : stored.resumed_at_byte > 0
                                ? "resumed at " + bytes_text(stored.resumed_at_byte)
                                : "downloaded";
    progress.print(paragraph(
        file.name + ": ",
        std::format(
            "{}, {}, {}", bytes_text(file.bytes), how,
            has_checksum(file) ? "checked" : "checked by size alone: the server has no checksum")));
  }
  return paths;
}

std::vector<HubFile> find_shards(const HubFile& index, const HubClient& client,
                                 const HubStore& store, const FetchProgress& progress) {
  constexpr int64_t largest_index_bytes = int64_t{1} << 27;
  if (index.bytes > largest_index_bytes) {
    client.fail(index.name, bytes_text(index.bytes) + " is too large for an index");
  }
  std::vector<std::string> names;
  try {
    names = shards_in(store_files({index}, store, progress).front());
  } catch (const JsonError& fault) {
    client.fail(index.name, std::string("it is no index of shards: ") + fault.what());
  }
  std::vector<HubFile> shards = client.find(names);
  const auto missing = std::ranges::mismatch(names, shards, {}, {}, &HubFile::name).in1;
  if (missing != names.end()) {
    client.fail(*missing, "the index names this shard, and the repository does not have it");
  }
  return shards;
}

}  // namespace

fs::path fetch_model(const FetchRequest& request, const Search& search,
                     const FetchProgress& progress) {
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
  if (is_switched_on("HF_HUB_OFFLINE") ||
      (variable("HF_HUB_OFFLINE").empty() && is_switched_on("TRANSFORMERS_OFFLINE"))) {
    fs::path snapshot = cached_snapshot(*name, request.name);
    progress.print("Offline, so this is the cached copy, unchecked.\n");
    return snapshot;
  }
  const HubClient client(*name, request.from, search.program);
  const HubStore store(*name, client);
  // Where there are both, `transformers` also takes the single file.
  const std::vector<HubFile> weights = client.find({weights_name, index_name});
  if (weights.empty()) {
    refuse_without_safetensors(*name, client);
  }
  std::vector<HubFile> files = client.find(companion_names());
  files.push_back(client.config());
  const bool is_sharded = weights.front().name == index_name;
  if (is_sharded) {
    std::ranges::move(find_shards(weights.front(), client, store, progress),
                      std::back_inserter(files));
  } else {
    files.push_back(weights.front());
  }
  store_files(files, store, progress);
  if (is_sharded) {
    files.push_back(weights.front());
  }
  return store.publish(files);
}

}  // namespace plugbench
