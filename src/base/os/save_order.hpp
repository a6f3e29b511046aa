// Keeps a slow save from replacing the file of a save to the same path that began after it.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/checked.hpp"

namespace mfy {

/// A save's place among those of this process that are under way.
class SaveOrder {
 public:
  /// `target` is an absolute path.
  explicit SaveOrder(const std::string& target);

  /// Calls `replace` and returns true, unless a later save has put its file there already.
  bool unless_overtaken(const std::function<void()>& replace);
  /// Whatever stands for the save to this target that was last sent to the background, while that lives.
  std::shared_ptr<void> latest_in_background() const;
  void set_latest_in_background(const std::shared_ptr<void>& save);

 private:
  struct Target;
  struct Targets;

  std::shared_ptr<Target> target_;
  Size number_ = 0;
};

}  // namespace mfy
