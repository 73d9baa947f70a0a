// Progress on standard error: one line that is rewritten on a terminal, and a rare line elsewhere.
#pragma once

#include <string>

namespace plugbench {

class StatusLine {
 public:
  StatusLine();
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine();

  // On a terminal, `text` follows a bar that is filled to `share`, from 0 to 1.
  void show(double share, const std::string& text);
  // Whole lines, which stay.
  void print(const std::string& lines);

 private:
  bool terminal_;
  bool bar_shown_ = false;
  double printed_seconds_;
};

}  // namespace plugbench
