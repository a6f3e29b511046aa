#include "progress.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>

namespace cli {

Progress::Progress() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (width_ > 0) std::fprintf(stderr, "\r%*s\r", width_, "");
}

// Blanks instead of escape codes, which not every terminal knows.
void Progress::show(std::string_view text) {
  if (!on_terminal_) return;
  width_ = std::max(width_, static_cast<int>(text.size()));
  std::fprintf(stderr, "\r%-*s", width_, std::string(text).c_str());
}

}  // namespace cli
