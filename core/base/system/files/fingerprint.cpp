#include "core/base/system/files/fingerprint.hpp"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/stat.h>

#include <array>
#include <boost/algorithm/hex.hpp>
#include <cerrno>
#include <memory>
#include <stdexcept>
#include <system_error>
#include <vector>

#include "core/base/system/files/io.hpp"

namespace plugbench {
namespace {

class Digest {
 public:
  explicit Digest(const EVP_MD* kind) {
    check(context_ ? EVP_DigestInit_ex(context_.get(), kind, nullptr) : 0);
  }

  void add(const char* bytes, size_t count) {
    check(EVP_DigestUpdate(context_.get(), bytes, count));
  }

  void add_file(const std::filesystem::path& file) {
    const Descriptor source = open_file(file, O_RDONLY);
    std::vector<char> block(size_t{1} << 16);
    while (const ssize_t count = read(source.get(), block.data(), block.size())) {
      if (count > 0) {
        add(block.data(), static_cast<size_t>(count));
      } else if (errno != EINTR) {
        throw_errno("cannot read", file);
      }
    }
  }

  std::string finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned length = 0;
    check(EVP_DigestFinal_ex(context_.get(), digest.data(), &length));
    std::string text;
    boost::algorithm::hex_lower(digest.data(), digest.data() + length, std::back_inserter(text));
    return text;
  }

 private:
  static void check(int result) {
    if (result != 1) {
      throw std::runtime_error("OpenSSL cannot compute a checksum; check OPENSSL_CONF");
    }
  }

  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace

std::string file_stamp(const std::filesystem::path& file) {
  struct stat state{};
  if (stat(file.c_str(), &state) != 0) {
    return "";
  }
  // The time of the last change of state catches `cp -p`, which keeps the time of modification.
  std::string stamp;
  for (const int64_t part : {state.st_size, state.st_mtim.tv_sec, state.st_mtim.tv_nsec,
                             state.st_ctim.tv_sec, state.st_ctim.tv_nsec}) {
    stamp += std::to_string(part) + " ";
  }
  return stamp;
}

std::string sha256_of_text(std::string_view text) {
  Digest hash(EVP_sha256());
  hash.add(text.data(), text.size());
  return hash.finish();
}

std::string sha256_of_file(const std::filesystem::path& file) {
  Digest hash(EVP_sha256());
  hash.add_file(file);
  return hash.finish();
}

std::string sha1_of_file(const std::filesystem::path& file, std::string_view prefix) {
  Digest hash(EVP_sha1());
  hash.add(prefix.data(), prefix.size());
  hash.add_file(file);
  return hash.finish();
}

std::optional<std::string> FileCache::find(const std::filesystem::path& file,
                                           const std::string& stamp) const {
  const std::string entry =
      folder_.empty() ? "" : read_if_present(folder_ / sha256_of_text(file.string()));
  const size_t line_end = entry.find('\n');
  std::string text = entry.substr(line_end + 1);
  if (line_end == std::string::npos || entry.substr(0, line_end) != checksum(stamp, text)) {
    return std::nullopt;
  }
  return text;
}

void FileCache::keep(const std::filesystem::path& file, const std::string& stamp,
                     const std::string& text) const {
  if (folder_.empty()) {
    return;
  }
  try {
    std::filesystem::create_directories(folder_);
    replace_file(folder_ / sha256_of_text(file.string()), checksum(stamp, text) + "\n" + text,
                 Durability::process_crash);
  } catch (const std::system_error&) {
    return;  // a read-only home is common in containers and on clusters
  }
}

// One comparison then finds both a changed file and a damaged entry.
std::string FileCache::checksum(const std::string& stamp, const std::string& text) const {
  return sha256_of_text(context_ + "\n" + stamp + "\n" + text);
}

}  // namespace plugbench
