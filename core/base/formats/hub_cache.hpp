// The Hugging Face cache on disk, as `huggingface_hub` lays it out.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace plugbench {

// A model on the hub, written as OWNER/NAME or NAME, perhaps with @REVISION.
struct HubName {
  std::string repository;
  std::string revision = "main";
};

// Nothing for text that cannot be one.
std::optional<HubName> parse_hub_name(const std::string& text);

// Whether it is 40 hexadecimal digits in lower case.
bool is_commit_id(const std::string& text);

// Where `hf auth login` keeps the token.
std::filesystem::path hub_token_file();

// Where the repository's `blobs`, `refs` and `snapshots` are, or would be. The cache is found from
// the same environment variables as `huggingface_hub` reads.
std::filesystem::path hub_repository_folder(const HubName& name);

// The folder with that revision's files, if the cache has it.
std::optional<std::filesystem::path> find_hub_snapshot(const HubName& name);

// What the value of a path option leads to. A relative one is a name that the host has passed on,
// and gives its snapshot, or an empty path if the cache has none.
std::filesystem::path path_or_hub_snapshot(const std::string& value);

}  // namespace plugbench
