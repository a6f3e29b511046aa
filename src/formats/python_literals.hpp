// Reads the few Python literals that a .npy header has. Blanks and comments may stand before each token.
#pragma once

#include "formats/header.hpp"

namespace mfy {

class Literals {
 public:
  explicit Literals(std::string_view source) : rest_(source), size_(source.size()) {}

  bool take(std::string_view token);
  void expect(std::string_view token);
  bool is_next(std::string_view token) { return skip_blanks().starts_with(token); }
  /// Calls `item()` for each member up to the `closing` bracket. The last may have a comma too.
  template <class Item>
  void each_until(std::string_view closing, Item&& item) {  // NOLINT(misc-no-recursion)
    while (!take(closing)) {
      item();
      if (!take(",")) return expect(closing);
    }
  }

  /// With its quotes and escapes, as Python 3 would read it.
  std::string_view quoted();
  std::string_view string();
  bool boolean();
  Size count();
  void expect_end();

 private:
  std::string_view skip_blanks();
  [[noreturn]] void refuse(const std::string& wanted) const;

  std::string_view rest_;
  Size size_;
};

}  // namespace mfy
