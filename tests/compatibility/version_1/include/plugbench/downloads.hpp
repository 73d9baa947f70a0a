// Declares the files that `plugbench fetch` gets for a dataset; abi/downloads.h has the rules.
//
//   PbInterface my_files() {
//     static const pb::Downloads files("https://example.org/mine", {{"a.gz", 1024, "9f86…"}});
//     return files.offer();
//   }
//   pb::dataset<Mine>("mine", "what it is").offers(my_files())
#pragma once

#include <plugbench/abi/downloads.h>
#include <plugbench/abi/plugin.h>

#include <plugbench/detail/published.hpp>
#include <string>
#include <utility>
#include <vector>

namespace pb {

struct Download {
  std::string name;
  int64_t bytes = 0;
  std::string sha256;
};

class Downloads {
 public:
  Downloads(std::string address, const std::vector<Download>& files) {
    for (const Download& file : files) {
      files_.add({PB_DOWNLOAD_SIZE, files_.keep(file.name), file.bytes, files_.keep(file.sha256)});
    }
    raw_ = {PB_DOWNLOADS_INTERFACE_SIZE, files_.keep(std::move(address)), files_.count(),
            files_.items()};
  }

  // Valid as long as this object, which should be static.
  [[nodiscard]] PbInterface offer() const { return {PB_DOWNLOADS_ID, &raw_}; }

 private:
  detail::Published<PbDownload> files_;
  PbDownloadsInterface raw_{};
};

}  // namespace pb
