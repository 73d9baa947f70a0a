#include "plugins/datasets/image_folder/tree.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <plugbench/error.hpp>
#include <string_view>

#include "plugins/formats/picture/picture.hpp"

namespace image_folder {
namespace {

namespace fs = std::filesystem;

// ImageNet's `test` has no labels, so `val` comes first.
constexpr std::array test_names{"val", "valid", "validation", "test"};
// Formats that we cannot decode are here too, so that such a file is refused and not passed over.
constexpr std::array<std::string_view, 15> picture_suffixes{
    ".jpg", ".jpeg", ".jpe",  ".jfif", ".png", ".exr",  ".bmp", ".gif",
    ".tif", ".tiff", ".webp", ".ppm",  ".pgm", ".heic", ".avif"};
// What archivers, file servers and file systems leave behind, besides names that start with a dot.
constexpr std::array<std::string_view, 4> litter{"__macosx", "@eadir", "lost+found", "thumbs.db"};

std::string lower_case(std::string text) {
  for (char& letter : text) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return text;
}

struct Contents {
  std::vector<std::string> folders;
  std::vector<std::string> files;  // all that is no folder, broken links included
};

Contents contents_of(const fs::path& folder) {
  Contents contents;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    std::string name = entry->path().filename();
    if (!name.starts_with('.') && std::ranges::count(litter, lower_case(name)) == 0) {
      std::error_code broken_link;
      (entry->is_directory(broken_link) ? contents.folders : contents.files)
          .push_back(std::move(name));
    }
  }
  if (error) {
    throw pb::Error(folder.string() + ": cannot be listed: " + error.message());
  }
  std::ranges::sort(contents.folders);
  return contents;
}

bool has_picture_suffix(const std::string& name) {
  const size_t dot = name.rfind('.');
  return dot != std::string::npos &&
         std::ranges::count(picture_suffixes, lower_case(name.substr(dot))) != 0;
}

bool is_picture(const fs::path& folder, const std::string& name) {
  try {
    return has_picture_suffix(name) || picture::File(folder / name).is_jpeg_or_png();
  } catch (const pb::Error&) {
    return false;  // nothing says that it was meant to be one
  }
}

// `above` holds the folders that lead here, to which a link may point back.
void collect(const fs::path& folder, const std::string& prefix, std::vector<fs::path> above,
             std::vector<std::string>& names) {
  if (std::ranges::any_of(above, [&](const fs::path& one) { return equivalent(one, folder); })) {
    return;
  }
  above.push_back(folder);
  const Contents contents = contents_of(folder);
  for (const std::string& name : contents.files) {
    if (is_picture(folder, name)) {
      names.push_back(prefix + name);
    }
  }
  for (const std::string& name : contents.folders) {
    collect(folder / name, prefix + name + "/", above, names);
  }
}

// A class may be called "train" or "test" too, but then it holds pictures and not just folders.
bool holds_classes(const fs::path& folder) {
  const Contents contents = contents_of(folder);
  return !contents.folders.empty() && std::ranges::none_of(contents.files, has_picture_suffix);
}

}  // namespace

SplitFolders find_splits(const fs::path& root) {
  std::error_code error;
  if (fs::status(root, error).type() == fs::file_type::not_found) {
    throw pb::NotFound(root.string() +
                       " does not exist; set dataset.root to a folder that holds a folder of "
                       "pictures for each class, or that holds train and val with such folders");
  }
  const std::vector<std::string> folders = class_names(root);
  const auto named = [&](std::string_view wanted) -> std::optional<fs::path> {
    const auto found = std::ranges::find(folders, wanted, lower_case);
    return found != folders.end() ? std::optional(root / *found) : std::nullopt;
  };
  SplitFolders splits{named("train"), std::nullopt};
  for (const char* name : test_names) {
    const std::optional<fs::path> folder = named(name);
    if (folder && holds_classes(*folder)) {
      splits.test = folder;
      return splits;
    }
    splits.test = splits.test ? splits.test : folder;
  }
  // Pictures that were never sorted into classes must not become the classes "train" and "val".
  const bool only_splits = std::ranges::all_of(folders, [](const std::string& name) {
    return lower_case(name) == "train" || std::ranges::count(test_names, lower_case(name)) != 0;
  });
  const bool has_splits =
      (only_splits && !folders.empty()) || (splits.train && holds_classes(*splits.train));
  return has_splits ? splits : SplitFolders{root, std::nullopt};
}

std::vector<std::string> class_names(const fs::path& folder) {
  return contents_of(folder).folders;
}

std::vector<std::string> picture_names(const fs::path& folder) {
  std::vector<std::string> names;
  collect(folder, "", {}, names);
  std::ranges::sort(names);
  return names;
}

}  // namespace image_folder
