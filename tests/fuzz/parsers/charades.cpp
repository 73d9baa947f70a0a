// The input is Charades_v1_train.csv.
#include <plugbench/abi/dataset.h>

#include <cmath>

#include "plugins/datasets/video/listing.hpp"
#include "tests/fuzz/harness.hpp"

namespace fuzz {

std::vector<std::string> seeds() {
  return {"id,actions,length\nAB,c001 0 1;c156 2.5 9e0;c002 3 1;c003 8 9;,7.5\nC,,\n",
          "\xef\xbb\xbfScript,Actions,ID\r\n\"a, \"\"\"\"b\"\"\r\nc\", \"c059 -1 2\",D\r,,\r\n"};
}

bool accepts(std::string_view input) {
  std::filesystem::create_directory(folder().path() / "Charades_v1_480");
  folder().write("Charades_v1_train.csv", input);
  return passes<pb::Error>([] {
    const video::Listing listing =
        video::list_charades(pb::Options().set("root", folder().path().string()), PB_SPLIT_TRAIN);
    for (const video::Entry& entry : listing.entries) {
      require(entry.label >= 0 && entry.label < listing.classes, "a label is no class");
      require(entry.file.find('/') == std::string::npos, "a video is outside the folder");
      require(entry.start_seconds < entry.end_seconds && std::isfinite(entry.start_seconds) &&
                  std::isfinite(entry.end_seconds),
              "an action has no interval");
    }
  });
}

}  // namespace fuzz
