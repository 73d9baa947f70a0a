#include <fcntl.h>

#include <vector>

#include "plugins/formats/safetensors/descriptor.hpp"
#include "plugins/formats/safetensors/header.hpp"
#include "plugins/formats/safetensors/safetensors.hpp"

namespace safetensors {
namespace {

// Written under another name, and removed unless it is finished.
class PartialFile {
 public:
  explicit PartialFile(std::filesystem::path file)
      : file_(std::move(file)),
        partial_(file_.string() + ".partial-" + std::to_string(getpid())),
        descriptor_(open(partial_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
    require(descriptor_.is_open());
  }
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile() { unlink(partial_.c_str()); }

  void append(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const ssize_t count = ::write(descriptor_.get(), bytes.data(), bytes.size());
      if (count < 0) {
        require(errno == EINTR);
        continue;
      }
      bytes = bytes.subspan(static_cast<size_t>(count));
    }
  }

  void finish() {
    require(fsync(descriptor_.get()) == 0 && descriptor_.close() &&
            rename(partial_.c_str(), file_.c_str()) == 0);
  }

 private:
  void require(bool succeeded) const {
    if (!succeeded) {
      const std::string reason = system_reason();
      throw pb::Error(file_.string() + ": cannot write the file: " + reason);
    }
  }

  std::filesystem::path file_;
  std::filesystem::path partial_;
  Descriptor descriptor_;
};

}  // namespace

void write(const std::filesystem::path& file, std::span<const pb::TensorInfo> tensors,
           const std::function<void(size_t, std::span<float>)>& fill) {
  std::string header;
  try {
    header = format_header(tensors);
  } catch (const pb::Error& error) {
    throw pb::Error(file.string() + ": " + error.what());
  }
  const uint64_t header_bytes = header.size();
  PartialFile output(file);
  output.append(std::as_bytes(std::span(&header_bytes, 1)));
  output.append(std::as_bytes(std::span(header)));
  for (size_t index = 0; index < tensors.size(); ++index) {
    std::vector<float> values(static_cast<size_t>(pb::element_count(tensors[index].shape)));
    fill(index, values);
    output.append(std::as_bytes(std::span(values)));
  }
  output.finish();
}

}  // namespace safetensors
