// The child's side of a check: calls the plugin, tells the parent where it is, and ends the process
// with a finding. Nothing unwinds, so these work on any thread and inside a back end's callbacks.
#pragma once

#include <plugbench/error.hpp>
#include <string>
#include <type_traits>

#include "core/check/finding.hpp"

namespace plugbench::check {

// What the parent names if the process dies or hangs, as in "in 'fill'". It restarts the timeout.
void announce(const std::string& activity);
// What the parent puts before any later failure, as in "with 'fusion: false'". It may be empty.
void announce_circumstance(const std::string& circumstance);
[[noreturn]] void conclude(const Finding& finding);

[[noreturn]] inline void fail(std::string fault, std::string remedy) {
  conclude(failed(std::move(fault), std::move(remedy)));
}

[[noreturn]] void fail_for_exception(const std::string& slot);

// Calls a slot that has no error sink. `slot` is how messages name it, as in "'close'".
template <class Function, class... Arguments>
auto enter(const std::string& slot, Function function, Arguments... arguments) {
  announce("in " + slot);
  try {
    if constexpr (std::is_void_v<decltype(function(arguments...))>) {
      function(arguments...);
      announce("after " + slot);
    } else {
      const auto result = function(arguments...);
      announce("after " + slot);
      return result;
    }
  } catch (...) {
    fail_for_exception(slot);
  }
}

// A caller's PbError.
class Sink {
 public:
  Sink();
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;

  [[nodiscard]] const PbError* get() const { return &error_; }
  // Throws pb::Error for a bad status. One that came with no message fails the check.
  void examine(const std::string& slot, PbStatus status) const;

 private:
  std::string message_;
  PbError error_;
};

// Calls a fallible slot, with an error sink after the arguments. Throws the plugin's pb::Error.
template <class Function, class... Arguments>
void call_slot(const std::string& slot, Function function, Arguments... arguments) {
  const Sink sink;
  sink.examine(slot, enter(slot, function, arguments..., sink.get()));
}

// The same with no announcement, for a loop whose threads must spend their time in the plugin.
template <class Function, class... Arguments>
void call_quietly(const std::string& slot, Function function, Arguments... arguments) {
  const Sink sink;
  PbStatus status = PB_FAILED;
  try {
    status = function(arguments..., sink.get());
  } catch (...) {
    fail_for_exception(slot);
  }
  sink.examine(slot, status);
}

}  // namespace plugbench::check
