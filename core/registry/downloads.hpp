// The files that a dataset declares for `fetch`.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace plugbench {

// A copy of a PbDownload. The name is safe to put after a folder's path or a URL.
struct Download {
  std::string name;
  int64_t bytes = 0;
  std::string sha256;
};

// A copy of a PbDownloadsInterface.
struct Downloads {
  std::string address;
  std::vector<Download> files;  // none where the component does not offer the interface
};

}  // namespace plugbench
