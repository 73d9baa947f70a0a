#include "core/host/supervisor/output_folder.hpp"

#include "core/base/text/refusal.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

LockedFolder lock(const std::optional<fs::path>& given, const std::string& name) try {
  return {
      given ? *given : make_dated_folder("runs", name),
      {"results.json", "report.html", "diagnosis.json", "profile.json", "batch.json", "resume"}};
} catch (const std::system_error& fault) {
  const std::string shown = given.value_or("runs");
  throw Refusal((fault.code() == std::errc::operation_would_block
                     ? "another run is writing to " + shown
                     : "cannot write results to " + shown + ": " + fault.code().message()) +
                "; choose another folder with --out");
}

}  // namespace

OutputFolder::OutputFolder(const std::optional<fs::path>& given, const std::string& name,
                           EarlierResults earlier)
    : LockedFolder(lock(given, name)) {
  const bool has_journal = fs::exists(fs::symlink_status(journal_folder()));
  if (earlier == EarlierResults::refused &&
      (has_journal || fs::exists(fs::symlink_status(results_file())))) {
    throw Refusal(
        given.value_or("runs").string() +
        " already holds results, which are never overwritten; choose another folder with --out" +
        (has_journal ? ", or complete that run with --resume" : ""));
  }
}

}  // namespace plugbench
