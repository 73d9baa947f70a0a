#include <fcntl.h>

#include "core/cli/commands.hpp"
#include "core/cli/console.hpp"
#include "core/exchange/tcnn_results.hpp"
#include "core/experiment/printable.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

void write_to(const fs::path& file, std::string_view text, const StoredResults& source) {
  std::error_code ignored;
  const std::string option = "--to " + in_quotes(file.string());
  if (fs::equivalent(file, source.file, ignored)) {
    throw Refusal(option + " would overwrite the results; name another file");
  }
  if (!file.has_filename() || fs::is_directory(file, ignored)) {
    throw Refusal(option + " must name a file, not a folder");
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

}  // namespace

int export_command(const Arguments& arguments) {
  if (arguments.format != "tcnn") {
    throw Refusal(arguments.format.empty()
                      ? "export needs --format tcnn\nSee `plugbench export --help`."
                      : "--format takes only 'tcnn', not " + in_quotes(arguments.format));
  }
  const StoredResults results = read_results(arguments.operand);
  const Converted exported = export_tcnn_results(results);
  for (const std::string& note : exported.notes) {
    print_error(note);
  }
  if (arguments.to) {
    write_to(*arguments.to, exported.text, results);
  } else {
    print_result(exported.text);
  }
  return 0;
}

}  // namespace plugbench
