#include "base/os/save_order.hpp"

#include <filesystem>
#include <map>
#include <mutex>

#include "base/os/process.hpp"

namespace mfy {

struct SaveOrder::Target {
  std::mutex mutex;  // guards the number, and is held while the file is replaced
  Size in_place = 0;
  std::weak_ptr<void> latest_in_background;  // guarded by the mutex of all targets
};

struct SaveOrder::Targets {
  std::mutex mutex;  // guards all
  std::map<std::string, std::weak_ptr<Target>> by_path;
  Size begun = 0;
  Size prune_at = 0;
};

SaveOrder::SaveOrder(const std::string& target) {
  const std::filesystem::path given(target);
  std::error_code ignored;
  const std::string path = std::filesystem::weakly_canonical(given.parent_path(), ignored) / given.filename();
  auto& all = per_process<Targets>();
  const std::lock_guard lock(all.mutex);
  if (all.by_path.size() >= all.prune_at) {
    std::erase_if(all.by_path, [](const auto& entry) { return entry.second.expired(); });
    all.prune_at = 2 * all.by_path.size();
  }
  std::weak_ptr<Target>& known = all.by_path[path];
  target_ = known.lock();
  if (!target_) known = target_ = std::make_shared<Target>();
  number_ = ++all.begun;
}

std::shared_ptr<void> SaveOrder::latest_in_background() const {
  const std::lock_guard lock(per_process<Targets>().mutex);
  return target_->latest_in_background.lock();
}

void SaveOrder::set_latest_in_background(const std::shared_ptr<void>& save) {
  const std::lock_guard lock(per_process<Targets>().mutex);
  target_->latest_in_background = save;
}

bool SaveOrder::unless_overtaken(const std::function<void()>& replace) {
  const std::lock_guard lock(target_->mutex);
  if (target_->in_place > number_) return false;
  replace();
  target_->in_place = number_;
  return true;
}

}  // namespace mfy
