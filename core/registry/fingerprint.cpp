#include "core/registry/fingerprint.hpp"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <memory>
#include <stdexcept>
#include <system_error>
#include <vector>

#include "core/process/files.hpp"

namespace plugbench {
namespace {

class Sha256 {
 public:
  Sha256() { check(context_ ? EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) : 0); }

  void add(const char* bytes, size_t count) {
    check(EVP_DigestUpdate(context_.get(), bytes, count));
  }

  std::string finish() {
    std::array<unsigned char, 32> digest{};
    check(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr));
    constexpr std::string_view digits = "0123456789abcdef";
    std::string text;
    for (const unsigned char byte : digest) {
      text += digits[byte / 16];
      text += digits[byte % 16];
    }
    return text;
  }

 private:
  static void check(int result) {
    if (result != 1) {
      throw std::runtime_error("OpenSSL cannot compute a SHA-256; check OPENSSL_CONF");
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
  Sha256 hash;
  hash.add(text.data(), text.size());
  return hash.finish();
}

std::string sha256_of_file(const std::filesystem::path& file) {
  const Descriptor source = open_file(file, O_RDONLY);
  Sha256 hash;
  std::vector<char> block(size_t{1} << 16);
  while (const ssize_t count = read(source.get(), block.data(), block.size())) {
    if (count > 0) {
      hash.add(block.data(), static_cast<size_t>(count));
    } else if (const int cause = errno; cause != EINTR) {
      throw std::system_error(cause, std::generic_category(), "cannot read " + file.string());
    }
  }
  return hash.finish();
}

}  // namespace plugbench
