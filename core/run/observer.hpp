// Whoever shows a run while it goes on.
#pragma once

#include <string>

#include "core/report/results.hpp"

namespace plugbench {

class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() = default;

  virtual void note(const std::string& sentence) = 0;
  // A worker starts on results.cases[index]. `results` stays where it is until `finished`.
  virtual void started(const Results& results, size_t index, Task task) = 0;
  virtual void heard(const Record& record) = 0;
  virtual void tick() = 0;  // a few times a second
  // The case holds what came of it.
  virtual void finished() = 0;
};

}  // namespace plugbench
