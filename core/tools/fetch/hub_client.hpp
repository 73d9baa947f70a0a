// Speaks to a Hugging Face hub. It uses only URLs like OWNER/NAME/resolve/REVISION/FILE, which
// mirrors and caches serve too.
#pragma once

#include <optional>

#include "core/base/formats/hub_cache.hpp"
#include "core/tools/fetch/transfer.hpp"

namespace plugbench {

// The name and the etag are safe to put after a folder's path.
struct HubFile {
  std::string name;
  std::string etag;
  int64_t bytes = 0;
};

class HubClient {
 public:
  // Asks for config.json, which ties the revision to one commit for all later calls. `mirror`
  // replaces HF_ENDPOINT, and gets no token. Throws Refusal, Interrupted and std::runtime_error.
  HubClient(HubName name, const std::optional<std::string>& mirror, std::filesystem::path program);

  [[nodiscard]] const std::string& commit() const { return commit_; }
  [[nodiscard]] const HubFile& config() const { return config_; }

  // Those of the files that the repository has, in the same order.
  [[nodiscard]] std::vector<HubFile> find(const std::vector<std::string>& names) const;
  // As run_downloads.
  [[nodiscard]] Transfer get(const HubFile& file, int64_t first_byte, int descriptor,
                             const std::function<void()>& on_tick) const;

  // Throws std::runtime_error, with no secret in its message.
  [[noreturn]] void fail(const std::string& file, const std::string& cause) const;
  // What went wrong, and what to do about it.
  [[nodiscard]] std::string explain(const Transfer& transfer) const;

 private:
  [[nodiscard]] DownloadRequest request_for(const std::string& file) const;
  [[nodiscard]] HubFile read_file_headers(const std::string& name, const Transfer& transfer) const;

  HubName name_;
  std::filesystem::path program_;
  bool is_mirror_;
  std::string endpoint_;
  std::string token_;
  std::string commit_;
  HubFile config_;
};

}  // namespace plugbench
