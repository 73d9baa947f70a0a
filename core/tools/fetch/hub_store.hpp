// Writes one commit of a model into the Hugging Face cache, beside any other program that does so.
//
//   models--OWNER--NAME/blobs/ETAG                 a file's content, once it is whole and checked
//   models--OWNER--NAME/blobs/ETAG.incomplete      the start of it
//   models--OWNER--NAME/snapshots/COMMIT/FILE      a link to the blob
//   models--OWNER--NAME/refs/REVISION              the commit's id
//   .locks/models--OWNER--NAME/ETAG.lock           held with flock by whoever writes the blob
#pragma once

#include "core/base/system/files/io.hpp"
#include "core/tools/fetch/fetch.hpp"
#include "core/tools/fetch/hub_client.hpp"

namespace plugbench {

class HubStore {
 public:
  HubStore(const HubName& name, const HubClient& client, FetchProgress progress);

  // Downloads each file unless a right copy is there, and first sees that the disk can take them.
  // An attempt that breaks off leaves what it got. Throws std::runtime_error and Interrupted.
  void store(const std::vector<HubFile>& files);
  // Where the content of a stored file is.
  [[nodiscard]] const std::filesystem::path& path_of(const HubFile& file) const {
    return stored_.at(file.name);
  }
  // Puts all stored files into the snapshot, points the revision at it, and returns its folder.
  [[nodiscard]] std::filesystem::path publish() const;

 private:
  [[nodiscard]] std::filesystem::path blob_of(const HubFile& file, const char* ending = "") const;
  void require_room(const std::vector<HubFile>& files) const;
  // These two return how it came, in words.
  std::string store_file(const HubFile& file);
  [[nodiscard]] std::string download(const HubFile& file) const;
  [[nodiscard]] Descriptor lock(const HubFile& file) const;

  const HubClient& client_;
  FetchProgress progress_;
  std::string revision_;
  std::filesystem::path folder_;
  std::filesystem::path snapshot_;
  std::map<std::string, std::filesystem::path> stored_;
};

}  // namespace plugbench
