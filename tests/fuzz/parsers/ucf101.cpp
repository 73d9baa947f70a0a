// The input is classInd.txt, a '|' and trainlist01.txt.
#include <plugbench/abi/dataset.h>

#include <algorithm>

#include "plugins/datasets/video/listing.hpp"
#include "tests/fuzz/harness.hpp"

namespace fuzz {

std::vector<std::string> seeds() {
  return {"1 Walk\n2 Run\n|Walk/v_01.avi 1\nRun/absent.avi 2\nRun/b c.avi",
          "\xef\xbb\xbf"
          "7\tWALK\r\n\r\n|.\\walk\\V_01.AVI\t7\r\n x/../Walk//v_01.avi \r"};
}

bool accepts(std::string_view input) {
  static const std::filesystem::path root =
      folder().write("videos/Walk/v_01.avi", "").parent_path().parent_path();
  const std::string_view classes = input.substr(0, input.find('|'));
  folder().write("classInd.txt", classes);
  folder().write("trainlist01.txt", input.substr(std::min(classes.size() + 1, input.size())));
  pb::Options options;
  options.set("root", root.string()).set("lists", folder().path().string()).set("split", 1);
  return passes<pb::Error>([&] {
    const video::Listing listing = video::list_ucf101(options, PB_SPLIT_TRAIN);
    for (const video::Entry& entry : listing.entries) {
      require(entry.label >= 0 && entry.label < listing.classes, "a label is no class");
      require(std::ranges::count(entry.file, '/') == 1 && !entry.file.starts_with("../") &&
                  !entry.file.starts_with('/') && !entry.file.ends_with("/.."),
              "a video is not in a class folder");
    }
  });
}

}  // namespace fuzz
