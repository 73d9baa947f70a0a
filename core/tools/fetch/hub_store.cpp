#include "core/tools/fetch/hub_store.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <format>
#include <random>

#include "core/base/system/files/fingerprint.hpp"
#include "core/base/text/units.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

constexpr size_t sha256_digits = 64;
constexpr size_t sha1_digits = 40;
constexpr const char* partial_ending = ".incomplete";

// -1 where there is no file.
int64_t bytes_at(const fs::path& path) {
  std::error_code error;
  const uintmax_t bytes = fs::file_size(path, error);
  return error ? -1 : static_cast<int64_t>(bytes);
}

// Whether the etag is a hash of the content, as the hub's own are.
bool has_checksum(const HubFile& file) {
  return (file.etag.size() == sha256_digits || file.etag.size() == sha1_digits) &&
         file.etag.find_first_not_of("0123456789abcdef") == std::string::npos;
}

// The hub names a large file by its SHA-256, and any other as git does. Some mirrors use the SHA-1
// of the content alone.
bool holds_content_of(const fs::path& path, const HubFile& file) {
  if (bytes_at(path) != file.bytes || !has_checksum(file)) {
    return bytes_at(path) == file.bytes;
  }
  if (file.etag.size() == sha256_digits) {
    return sha256_of_file(path) == file.etag;
  }
  return sha1_of_file(path, std::format("blob {}", file.bytes) + '\0') == file.etag ||
         sha1_of_file(path) == file.etag;
}

// In one step, so that a reader never finds the name missing.
void link_blob(const fs::path& blob, const fs::path& link) {
  make_folder(link.parent_path());
  const fs::path draft = link.parent_path() / (".part" + std::to_string(std::random_device()()));
  std::error_code no_links_here;
  fs::create_symlink(blob.lexically_relative(link.parent_path()), draft, no_links_here);
  if (no_links_here) {
    fs::copy_file(blob, draft);
  }
  fs::rename(draft, link);
}

}  // namespace

HubStore::HubStore(const HubName& name, const HubClient& client, FetchProgress progress)
    : client_(client),
      progress_(std::move(progress)),
      revision_(name.revision),
      folder_(hub_repository_folder(name)),
      snapshot_(folder_ / "snapshots" / client.commit()) {}

void HubStore::store(const std::vector<HubFile>& files) {
  require_room(files);
  for (const HubFile& file : files) {
    progress_.total_bytes += file.bytes;
  }
  for (const HubFile& file : files) {
    progress_.finish_file(
        file.name, file.bytes,
        store_file(file) + ", checked" +
            (has_checksum(file) ? "" : " by size alone: the server has no checksum"));
  }
}

void HubStore::require_room(const std::vector<HubFile>& files) const {
  uint64_t missing_bytes = 0;
  for (const HubFile& file : files) {
    if (bytes_at(snapshot_ / file.name) != file.bytes && bytes_at(blob_of(file)) != file.bytes) {
      const int64_t partial_bytes = bytes_at(blob_of(file, partial_ending));
      missing_bytes += file.bytes - std::clamp<int64_t>(partial_bytes, 0, file.bytes);
    }
  }
  std::error_code error;
  fs::path existing = folder_ / "blobs";
  while (existing.has_relative_path() && !fs::exists(existing, error)) {
    existing = existing.parent_path();
  }
  // Some network file systems report no size at all.
  if (const fs::space_info space = fs::space(existing, error);
      !error && space.capacity != 0 && space.available < missing_bytes) {
    throw std::runtime_error(std::format(
        "the model needs {} more, and the disk of {} has only {} of free space; free some, or set "
        "HF_HUB_CACHE to a folder on another disk",
        bytes_text(missing_bytes), folder_.parent_path().string(), bytes_text(space.available)));
  }
}

std::string HubStore::store_file(const HubFile& file) {
  const fs::path blob = blob_of(file);
  const fs::path named = snapshot_ / file.name;
  progress_.show_file(0, "checking " + file.name);
  // On a file system without links, the snapshot holds the file itself.
  std::error_code ignored;
  const bool is_in_snapshot =
      !fs::is_symlink(named, ignored) && has_checksum(file) && holds_content_of(named, file);
  stored_[file.name] = is_in_snapshot ? named : blob;
  // Before the lock, which a cache that is read-only would not give.
  const std::string stamp = file_stamp(blob);
  if (is_in_snapshot || holds_content_of(blob, file)) {
    return "already there";
  }
  make_folder(blob.parent_path());
  const Descriptor held = lock(file);
  return file_stamp(blob) != stamp && holds_content_of(blob, file) ? "already there"
                                                                   : download(file);
}

fs::path HubStore::publish() const {
  for (const auto& [name, content] : stored_) {
    if (std::error_code ignored; !fs::equivalent(snapshot_ / name, content, ignored)) {
      link_blob(content, snapshot_ / name);
    }
  }
  const fs::path ref = folder_ / "refs" / revision_;
  if (revision_ != client_.commit() && read_if_present(ref) != client_.commit()) {
    make_folder(ref.parent_path());
    replace_file(ref, client_.commit(), Durability::power_loss);
  }
  return snapshot_;
}

fs::path HubStore::blob_of(const HubFile& file, const char* ending) const {
  return folder_ / "blobs" / (file.etag + ending);
}

Descriptor HubStore::lock(const HubFile& file) const {
  const fs::path locks = folder_.parent_path() / ".locks" / folder_.filename();
  make_folder(locks);
  while (true) {
    Descriptor held = open_file(locks / (file.etag + ".lock"), O_RDWR | O_CREAT | O_NOFOLLOW);
    // Some network file systems have no locks, and there the checksum is the only guard.
    const bool is_ours = flock(held.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
    // Its last holder may have removed the file.
    if (struct stat state{}; is_ours && (fstat(held.get(), &state) != 0 || state.st_nlink != 0)) {
      constexpr mode_t shared_with_group = 0664;
      fchmod(held.get(), shared_with_group);
      return held;
    }
    progress_.show_file(std::max<int64_t>(0, bytes_at(blob_of(file, partial_ending))),
                        "waiting for another download of " + file.name);
    Signals().wait(0.1);
  }
}

std::string HubStore::download(const HubFile& file) const {
  const fs::path partial = blob_of(file, partial_ending);
  const Descriptor output = open_file(partial, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW);
  const auto fail = [&](const std::string& cause, bool keeps) {
    if (!keeps || bytes_at(partial) == 0 || !has_checksum(file)) {
      fs::remove(partial);
      client_.fail(file.name, cause);
    }
    client_.fail(file.name,
                 std::format("{}\n{} of {} are kept; run the same command again to go on.", cause,
                             bytes_text(bytes_at(partial)), bytes_text(file.bytes)));
  };
  const auto show = [&] { progress_.show_file(bytes_at(partial), file.name); };
  // Only a checksum can tell whether the kept part is right.
  const int64_t kept_bytes = bytes_at(partial);
  for (int64_t first = has_checksum(file) && kept_bytes <= file.bytes ? kept_bytes : 0;;
       first = 0) {
    fs::resize_file(partial, first);
    const Transfer transfer =
        first == file.bytes ? Transfer() : client_.get(file, first, output.get(), show);
    if (first > 0 && (transfer.wrong_range || transfer.status == 416)) {
      continue;
    }
    if (!transfer.fault.empty()) {
      fail(client_.explain(transfer), !transfer.wrong_range);
    }
    if (bytes_at(partial) < file.bytes) {
      fail(std::format("it ended after {} of its {} bytes", bytes_at(partial), file.bytes), true);
    }
    progress_.show_file(file.bytes, "checking " + file.name);
    if (holds_content_of(partial, file)) {
      if (fsync(output.get()) != 0) {
        throw_errno("cannot write", partial);
      }
      fs::rename(partial, blob_of(file));
      return first > 0 ? "resumed at " + bytes_text(first) : "downloaded";
    }
    if (first == 0) {
      fail(std::format("its {} checksum is not the {} that the server gives, so it was not kept; "
                       "try again",
                       file.etag.size() == sha256_digits ? "SHA-256" : "SHA-1", file.etag),
           false);
    }
  }
}

}  // namespace plugbench
