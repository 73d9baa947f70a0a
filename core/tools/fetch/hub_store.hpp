// Writes one commit of a model into the Hugging Face cache, beside any other program that does so.
//
//   models--OWNER--NAME/blobs/ETAG                 a file's content, once it is whole and checked
//   models--OWNER--NAME/blobs/ETAG.incomplete      the start of it
//   models--OWNER--NAME/snapshots/COMMIT/FILE      a link to the blob
//   models--OWNER--NAME/refs/REVISION              the commit's id
//   .locks/models--OWNER--NAME/ETAG.lock           held with flock by whoever writes the blob
#pragma once

#include "core/base/system/files/io.hpp"
#include "core/tools/fetch/hub_client.hpp"

namespace plugbench {

// Whether the etag is a hash of the content, as the hub's own are.
bool has_checksum(const HubFile& file);

class HubStore {
 public:
  // With how many of the file's bytes are there, and a word on what is going on, or nothing.
  using OnProgress = std::function<void(int64_t bytes, const char* activity)>;
  struct Stored {
    std::filesystem::path path;
    bool was_there = false;
    int64_t resumed_at_byte = 0;
  };

  HubStore(const HubName& name, const HubClient& client);

  // Throws std::runtime_error unless the disk can take what is missing of these files.
  void require_room(const std::vector<HubFile>& files) const;
  // Downloads it unless a right copy is there. An attempt that breaks off leaves what it got.
  [[nodiscard]] Stored store(const HubFile& file, const OnProgress& on_progress) const;
  // Puts stored files into the snapshot, points the revision at it, and returns its folder.
  [[nodiscard]] std::filesystem::path publish(const std::vector<HubFile>& files) const;

 private:
  [[nodiscard]] std::filesystem::path blob_of(const HubFile& file, const char* ending = "") const;
  [[nodiscard]] Descriptor lock(const HubFile& file, const OnProgress& on_progress) const;
  [[nodiscard]] int64_t download(const HubFile& file, const OnProgress& on_progress) const;

  const HubClient& client_;
  std::string revision_;
  std::filesystem::path folder_;
  std::filesystem::path snapshot_;
};

}  // namespace plugbench
