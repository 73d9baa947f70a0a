#include "core/tools/fetch/fetch.hpp"

#include <algorithm>
#include <set>
#include <system_error>

#include "core/base/system/files/fingerprint.hpp"
#include "core/base/system/files/io.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/suggestion.hpp"
#include "core/base/text/terminal.hpp"
#include "core/base/text/units.hpp"
#include "core/host/experiment/catalog.hpp"
#include "core/tools/fetch/transfer.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

const ComponentInfo& dataset_named(const std::string& name, const Registry& registry) {
  std::vector<std::string> fetchable;
  for (const ComponentInfo& component : registry.components) {
    if (!component.downloads.files.empty()) {
      fetchable.push_back(component.name);
    }
  }
  const ComponentInfo* dataset = Catalog(registry.components).find(PB_KIND_DATASET, name);
  if (dataset == nullptr) {
    throw Refusal(
        "unknown dataset " + in_quotes(name) + suggestion(name, fetchable) +
        "\nFor a model on the hub, write OWNER/NAME, as in openai-community/gpt2, or NAME@main." +
        registry.broken_hint());
  }
  const std::string title = title_of(dataset->kind, dataset->name);
  if (const auto clash = registry.clashes.find(title); clash != registry.clashes.end()) {
    throw Refusal(clash->second);
  }
  if (dataset->downloads.files.empty()) {
    throw Refusal(title + " declares no files to download" +
                  (fetchable.empty() ? "" : "; these do: " + joined(fetchable)));
  }
  return *dataset;
}

// Read as a run reads it, so that both mean the same folder.
fs::path default_root(const ComponentInfo& dataset) {
  const OptionSchema& root = *std::ranges::find(dataset.options, "root", &OptionSchema::name);
  const Place place = place_of_defaults(dataset);
  const std::optional<Value> value =
      read_value(*parse_value(root.default_value.value_or(""), place), root, "dataset.root");
  if (!value) {
    refuse(place, "'root' has no default folder; name one with --to DIR");
  }
  return std::get<std::string>(*value);
}

std::string checked_address(const std::string& address) {
  const std::string lower = lower_case(address);
  if (!lower.starts_with("http://") && !lower.starts_with("https://") &&
      !lower.starts_with("file://")) {
    throw Refusal("--from takes the http://, https:// or file:// URL of a folder, not " +
                  in_quotes(address));
  }
  return address;
}

// Empty for the right file.
std::string mismatch(const fs::path& path, const Download& file) {
  if (const auto bytes = static_cast<int64_t>(fs::file_size(path)); bytes != file.bytes) {
    return "it has " + std::to_string(bytes) + " bytes, and the dataset declares " +
           std::to_string(file.bytes);
  }
  if (const std::string sha256 = sha256_of_file(path); sha256 != file.sha256) {
    return "its SHA-256 checksum is " + sha256 + ", and the dataset declares " + file.sha256;
  }
  return {};
}

// Whether the folder holds the right file. Throws Refusal if anything else has its name.
bool is_fetched(const fs::path& folder, const Download& file) {
  const fs::path target = folder / file.name;
  std::error_code ignored;
  if (!fs::exists(fs::symlink_status(target, ignored))) {
    return false;
  }
  const std::string fault =
      fs::is_regular_file(target, ignored) ? mismatch(target, file) : "it is not a file";
  if (!fault.empty()) {
    throw Refusal(target.string() + " is there, and is not the dataset's: " + fault +
                  "\nMove it away, or name another folder with --to DIR.");
  }
  return true;
}

void fetch_file(const std::string& address, const fs::path& folder, const Download& file,
                const Search& search, const FetchProgress& progress) {
  const fs::path target = folder / file.name;
  const std::string url = address + (address.ends_with('/') ? "" : "/") + file.name;
  make_folder(folder);
  const Signals signals;  // outlives the draft, so that an interrupt cannot skip its destructor
  AtomicFile draft(target);
  const auto show = [&] { progress.show_file(draft.size_bytes(), file.name); };
  const Transfer transfer =
      run_downloads(search.program, {{url, file.bytes}}, signals, draft.descriptor(), show).front();
  const std::string fault = transfer.fault.empty() ? mismatch(draft.path(), file) : transfer.fault;
  if (!fault.empty()) {
    throw std::runtime_error("cannot fetch " + url + ": " + fault + "\nNothing was written to " +
                             target.string() + ". Try again, or name a mirror with --from URL.");
  }
  // Another fetch may have been first.
  if (!draft.create() && !is_fetched(folder, file)) {
    throw std::runtime_error(target.string() + " came and went during the download; try again");
  }
}

}  // namespace

void FetchProgress::show_file(int64_t bytes, const std::string& text) const {
  bytes += done_bytes;
  show(static_cast<double>(bytes) / static_cast<double>(std::max<int64_t>(total_bytes, 1)),
       bytes_text(bytes) + " of " + bytes_text(total_bytes) + "  " + text);
}

void FetchProgress::finish_file(const std::string& name, int64_t bytes, const std::string& how) {
  done_bytes += bytes;
  print(paragraph(name + ": ", bytes_text(bytes) + ", " + how));
}

void make_folder(const fs::path& folder) {
  if (std::error_code error; !fs::create_directories(folder, error) && error) {
    throw std::system_error(error, "cannot make the folder " + folder.string());
  }
}

fs::path fetch_dataset(const FetchRequest& request, const Search& search, FetchProgress progress) {
  const Registry registry = discover(search);
  const ComponentInfo& dataset = dataset_named(request.name, registry);
  if (request.to && request.to->empty()) {
    throw Refusal("--to needs a folder");
  }
  const std::string address =
      request.from ? checked_address(*request.from) : dataset.downloads.address;
  fs::path folder = request.to ? fs::absolute(*request.to) : default_root(dataset);
  std::set<std::string> present;
  for (const Download& file : dataset.downloads.files) {
    progress.total_bytes += file.bytes;
    if (is_fetched(folder, file)) {
      present.insert(file.name);
    }
  }
  for (const Download& file : dataset.downloads.files) {
    const bool is_there = present.contains(file.name);
    if (!is_there) {
      fetch_file(address, folder, file, search, progress);
    }
    progress.finish_file(file.name, file.bytes,
                         is_there ? "already there, checked" : "downloaded, checked");
  }
  return folder;
}

}  // namespace plugbench
