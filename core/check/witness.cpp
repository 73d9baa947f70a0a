#include "core/check/witness.hpp"

#include <unistd.h>

#include <format>

#include "core/process/files.hpp"

namespace plugbench::check {
namespace {

std::string record(char kind, const std::string& text) {
  // The three records of a finding then fit one write that no other thread's can split.
  constexpr size_t longest_bytes = 1200;
  return kind + text.substr(0, std::min(text.find('\0'), longest_bytes)) + '\0';
}

void send(const std::string& records) {
  if (!write_all(answer_descriptor, records)) {
    _exit(1);
  }
}

}  // namespace

void announce(const std::string& activity) {
  send(record(activity_record, activity));
}

void announce_circumstance(const std::string& circumstance) {
  send(record(circumstance_record, circumstance));
}

void conclude(const Finding& finding) {
  send(record(remedy_record, finding.remedy) + record(digest_record, finding.digest) +
       record(static_cast<char>(finding.outcome), finding.text));
  _exit(0);
}

void fail_for_exception(const std::string& slot) {
  std::string what;
  try {
    throw;
  } catch (const std::exception& thrown) {
    what = std::string(": ") + thrown.what();
  } catch (...) {
    what = ", and not a std::exception";
  }
  fail("an exception left " + slot + what,
       "no exception may cross the ABI; catch it and return a status, as pb::guard does");
}

Sink::Sink()
    : error_{&message_, [](void* self, const char* text) {
               *static_cast<std::string*>(self) = text != nullptr ? text : "";
             }} {}

void Sink::examine(const std::string& slot, PbStatus status) const {
  if (status == PB_OK) {
    return;
  }
  if (message_.empty()) {
    fail(std::format("{} returned the status {} and wrote no message", slot, status),
         "before returning anything but PB_OK, give error->write what went wrong and what to do");
  }
  throw pb::Error(message_, status);
}

}  // namespace plugbench::check
