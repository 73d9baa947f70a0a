#include "core/report/view_file.hpp"

#include <fcntl.h>

#include <cerrno>
#include <system_error>

#include "core/experiment/node.hpp"
#include "core/process/files.hpp"

namespace plugbench {

namespace fs = std::filesystem;

void write_view(const std::string& option, const fs::path& file, std::string_view text,
                std::span<const StoredResults> sources) {
  std::error_code ignored;
  const std::string typed = option + " " + in_quotes(file.string());
  for (const StoredResults& source : sources) {
    if (fs::equivalent(file, source.file, ignored)) {
      throw Refusal(typed + " would overwrite the results; name another file");
    }
  }
  if (!file.has_filename() || fs::is_directory(file, ignored)) {
    throw Refusal(typed + " must name a file, not a folder");
  }
  const fs::file_status status = fs::symlink_status(file, ignored);
  if (!fs::exists(status) || fs::is_regular_file(status)) {
    replace_file(file, text, Durability::process_crash);
    return;
  }
  // A link, a pipe or a device is written through, where replacing would remove it.
  const Descriptor target = open_file(file, O_WRONLY | O_CREAT | O_TRUNC);
  if (!write_all(target.get(), text)) {
    const int cause = errno;
    throw std::system_error(cause, std::generic_category(), "cannot write " + file.string());
  }
}

}  // namespace plugbench
