// Exceptions inside a module, statuses across the ABI.
#pragma once

#include <plugbench/abi/base.h>

#include <new>
#include <stdexcept>
#include <string>

namespace pb {

// Any other exception that leaves a plugin's code counts as PB_FAILED.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, PbStatus status = PB_FAILED)
      : std::runtime_error(message), status_(status) {}
  [[nodiscard]] PbStatus status() const noexcept { return status_; }

 private:
  PbStatus status_;
};

struct Unsupported : Error {
  explicit Unsupported(const std::string& message) : Error(message, PB_UNSUPPORTED) {}
};

struct NotFound : Error {
  explicit NotFound(const std::string& message) : Error(message, PB_NOT_FOUND) {}
};

// The callee's side of a fallible call: runs `body` and turns what it throws into a status.
template <class Body>
PbStatus guard(const PbError* error, Body&& body) noexcept {
  try {
    body();
    return PB_OK;
  } catch (const Error& thrown) {
    error->write(error->self, thrown.what());
    return thrown.status();
  } catch (const std::bad_alloc&) {
    error->write(error->self, "the host ran out of memory");
    return PB_OUT_OF_MEMORY;
  } catch (const std::exception& thrown) {
    error->write(error->self, thrown.what());
  } catch (...) {
    error->write(error->self, "an exception that is not a std::exception was thrown");
  }
  return PB_FAILED;
}

// The caller's side: passes an error sink after the arguments, and throws Error on a bad status.
template <class Function, class... Arguments>
void call(Function function, Arguments... arguments) {
  std::string message;
  const PbError error{&message, [](void* self, const char* text) noexcept {
                        try {
                          *static_cast<std::string*>(self) = text != nullptr ? text : "";
                        } catch (const std::bad_alloc&) {
                          static_cast<std::string*>(self)->clear();
                        }
                      }};
  const PbStatus status = function(arguments..., &error);
  if (status != PB_OK) {
    throw Error(message.empty() ? "a call failed and gave no reason" : message, status);
  }
}

}  // namespace pb
