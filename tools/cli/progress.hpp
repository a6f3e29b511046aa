// One line of progress on standard error, if that is a terminal.
#pragma once

#include <string_view>

namespace cli {

/// Wipes its line when it goes, so results and errors start on a clean one.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void show(std::string_view text);

 private:
  bool on_terminal_;
  int width_ = 0;  // of the longest text so far
};

}  // namespace cli
