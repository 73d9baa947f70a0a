#include "plugins/workloads/transformers/folder.hpp"

#include <algorithm>
#include <plugbench/error.hpp>
#include <vector>

#include "core/base/formats/hub_cache.hpp"

namespace transformers {
namespace {

namespace fs = std::filesystem;

constexpr const char* config_name = "config.json";

bool is_there(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

bool is_folder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

// The host makes each real path absolute, so a relative one is a name, whatever the current folder
// holds.
bool is_local(const std::string& path) {
  return path.starts_with('/') && is_there(path);
}

bool is_safetensors(const fs::path& file) {
  return file.extension() == ".safetensors" || file.native().ends_with(".safetensors.index.json");
}

// A Trainer leaves its pickled arguments beside the weights, and token files also end in .bin.
bool is_pickled_model(const fs::path& file) {
  const fs::path ending = file.extension();
  return ending == ".pt" || ending == ".pth" || ending == ".ckpt" ||
         (ending == ".bin" && file.filename().native().find("model") != std::string::npos);
}

std::vector<fs::path> files_in(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> files{fs::directory_iterator(folder, error), fs::directory_iterator()};
  std::ranges::sort(files);
  return files;
}

pb::Error pickle_refusal(const fs::path& file) {
  return pb::Error(
      file.string() +
      ": is a pickled checkpoint, which plugbench does not read, since loading one can run any "
      "code. Convert it to safetensors in Python: CLASS.from_pretrained(FOLDER).save_pretrained("
      "FOLDER), with the transformers class that config.json names under 'architectures'");
}

// The folder that holds config.json.
fs::path folder_of(const std::string& path) {
  if (is_local(path)) {
    return is_folder(path) ? fs::path(path) : fs::path(path).parent_path();
  }
  const std::optional<plugbench::HubName> name = plugbench::parse_hub_name(path);
  if (!name) {
    throw pb::NotFound(path + ": there is no such folder");
  }
  if (const std::optional<fs::path> snapshot = plugbench::find_hub_snapshot(*name)) {
    return *snapshot;
  }
  throw pb::NotFound("'" + path + "' is neither a folder nor in the Hugging Face cache; to " +
                     "download it, run 'plugbench fetch " + path + "'");
}

}  // namespace

bool names_model(const std::string& path) {
  const fs::path given(path);
  if (is_folder(given)) {
    return is_there(given / config_name) ||
           std::ranges::any_of(files_in(given), [](const fs::path& file) {
             return is_safetensors(file) || is_pickled_model(file);
           });
  }
  if (is_there(given)) {
    return given.filename() == config_name || is_pickled_model(given) ||
           (is_safetensors(given) && is_there(given.parent_path() / config_name));
  }
  const std::optional<plugbench::HubName> name = plugbench::parse_hub_name(path);
  if (!name || plugbench::find_hub_snapshot(*name)) {
    return name.has_value();
  }
  // Anything else is more likely a mistyped file.
  const fs::path ending = given.extension();
  return given.has_parent_path() && ending != ".yaml" && ending != ".yml" && ending != ".json";
}

fs::path find_config(const std::string& path) {
  if (is_local(path) && !is_folder(path) && !is_safetensors(path)) {
    if (is_pickled_model(path) || path.ends_with(".bin")) {
      throw pickle_refusal(path);
    }
    if (!path.ends_with(".json")) {
      throw pb::Error(path + ": is a file; name a folder with config.json and safetensors");
    }
    return path;
  }
  const fs::path folder = folder_of(path);
  if (!is_there(folder / config_name)) {
    throw pb::NotFound(folder.string() + ": has no config.json, which save_pretrained() writes" +
                       (is_there(folder / "adapter_config.json")
                            ? "; it holds an adapter, so merge that into its model first"
                            : ""));
  }
  return folder / config_name;
}

fs::path find_weights(const std::string& path) {
  if (is_safetensors(path)) {
    return path;
  }
  fs::path folder = folder_of(path);
  for (const char* usual : {"model.safetensors", "model.safetensors.index.json"}) {
    if (is_there(folder / usual)) {
      return folder / usual;
    }
  }
  const std::vector<fs::path> files = files_in(folder);
  if (std::ranges::any_of(files, is_safetensors)) {
    return folder;
  }
  if (const auto pickled = std::ranges::find_if(files, is_pickled_model); pickled != files.end()) {
    throw pickle_refusal(*pickled);
  }
  throw pb::NotFound(folder.string() + ": has no model.safetensors; " +
                     (is_local(path) ? "copy it there" : "run 'plugbench fetch " + path + "'") +
                     ", or time the config alone with model.weights=random");
}

}  // namespace transformers
