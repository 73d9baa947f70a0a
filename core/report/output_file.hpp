// A file that the user named for a view of stored results.
#pragma once

#include <fcntl.h>

#include <cerrno>
#include <span>
#include <system_error>

#include "core/experiment/experiment.hpp"
#include "core/experiment/printable.hpp"
#include "core/process/files.hpp"
#include "core/report/stored_results.hpp"

namespace plugbench {

class OutputFile {
 public:
  // Throws Refusal, naming the option, for a folder or for the file of one of the `sources`.
  OutputFile(const std::string& option, std::filesystem::path file,
             std::span<const StoredResults> sources)
      : file_(std::move(file)) {
    std::error_code ignored;
    const std::string given = option + " " + in_quotes(file_.string());
    for (const StoredResults& source : sources) {
      if (std::filesystem::equivalent(file_, source.file, ignored)) {
        throw Refusal(given + " would overwrite the results; name another file");
      }
    }
    if (!file_.has_filename() || std::filesystem::is_directory(file_, ignored)) {
      throw Refusal(given + " must name a file, not a folder");
    }
  }

  void write(std::string_view text) const {
    std::error_code ignored;
    const std::filesystem::file_status status = std::filesystem::symlink_status(file_, ignored);
    if (!std::filesystem::exists(status) || std::filesystem::is_regular_file(status)) {
      replace_file(file_, text, Durability::process_crash);
      return;
    }
    // A link, a pipe or a device is written through, where replacing would remove it.
    const Descriptor target = open_file(file_, O_WRONLY | O_CREAT | O_TRUNC);
    if (!write_all(target.get(), text)) {
      const int cause = errno;
      throw std::system_error(cause, std::generic_category(), "cannot write " + file_.string());
    }
  }

 private:
  std::filesystem::path file_;
};

}  // namespace plugbench
