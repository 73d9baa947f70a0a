// How a case ended.
#pragma once

#include "core/experiment/names.hpp"

namespace plugbench {

enum class Status {
  ok,
  pending,
  unsupported,
  failed,
  diverged,
  missed_target,
  wrong,
  oom,
  crashed,
  timeout
};

inline constexpr std::array<Named<Status>, 10> status_names{
    {{"ok", Status::ok},
     {"pending", Status::pending},
     {"unsupported", Status::unsupported},
     {"failed", Status::failed},
     {"diverged", Status::diverged},
     {"missed_target", Status::missed_target},
     {"wrong", Status::wrong},
     {"oom", Status::oom},
     {"crashed", Status::crashed},
     {"timeout", Status::timeout}}};

inline std::string name_of(Status status) {
  return name_of(status_names, status);
}

}  // namespace plugbench
