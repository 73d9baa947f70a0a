#include "locate.hpp"

#include <plugbench/abi/dataset.h>

#include <array>
#include <optional>
#include <plugbench/error.hpp>
#include <string>

namespace mnist {
namespace {

namespace fs = std::filesystem;
using Names = std::array<std::string, 4>;

// torchvision writes to MNIST/raw.
constexpr std::array<const char*, 4> subfolders{"", "MNIST/raw", "MNIST", "raw"};

// Some unpackers turn the last dash but one into a dot.
Names spellings(const std::string& stem, const std::string& ending) {
  const std::string dashed = stem + "-" + ending;
  const std::string dotted = stem + "." + ending;
  return {dashed, dashed + ".gz", dotted, dotted + ".gz"};
}

// A folder that may not be searched is an error, since its files may well be there.
bool is_file(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error && status.type() != fs::file_type::not_found) {
    throw pb::Error(path.string() + ": " + error.message());
  }
  return fs::is_regular_file(status);
}

std::optional<fs::path> find(const fs::path& folder, const Names& names) {
  for (const std::string& name : names) {
    if (is_file(folder / name)) {
      return folder / name;
    }
  }
  for (const std::string& own_folder : names) {
    for (const std::string& name : names) {
      if (is_file(folder / own_folder / name)) {
        return folder / own_folder / name;
      }
    }
  }
  return std::nullopt;
}

std::string list(const Names& names) {
  return names[0] + ", " + names[1] + ", " + names[2] + " and " + names[3];
}

std::string explain_absence(const fs::path& root, const Names& images, const Names& labels) {
  return "Tried " + list(images) + " for the images, and " + list(labels) + " for the labels, in " +
         root.string() +
         " and its MNIST/raw, MNIST and raw, each also inside a folder of its own name. To get the "
         "data, download it with `plugbench fetch mnist`, adding --to FOLDER if you have set "
         "dataset.root, or install Debian's dataset-fashion-mnist and set dataset.root to "
         "/usr/share/datasets/fashion-mnist";
}

}  // namespace

SplitFiles locate(const fs::path& root, int32_t split) {
  const bool is_test = split == PB_SPLIT_TEST;
  const std::string prefix = is_test ? "t10k" : "train";
  const Names image_names = spellings(prefix + "-images", "idx3-ubyte");
  const Names label_names = spellings(prefix + "-labels", "idx1-ubyte");
  std::string lone_file;
  for (const char* subfolder : subfolders) {
    const std::optional<fs::path> images = find(root / subfolder, image_names);
    const std::optional<fs::path> labels = find(root / subfolder, label_names);
    if (images && labels) {
      return {*images, *labels};
    }
    if (images) {
      lone_file = images->string() + " has no labels beside it. ";
    } else if (labels) {
      lone_file = labels->string() + " has no images beside it. ";
    }
  }
  const std::string advice = explain_absence(root, image_names, label_names);
  if (!lone_file.empty()) {
    throw pb::Error(lone_file + advice);
  }
  std::string fault = std::string("the MNIST ") + (is_test ? "test" : "training") +
                      " files were not found in " + root.string();
  if (!fs::is_directory(root)) {
    fault += fs::exists(root) ? ", which is not a folder" : ", which does not exist";
  }
  throw pb::NotFound(fault + ". " + advice);
}

}  // namespace mnist
