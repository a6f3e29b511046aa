#include "memory/label.hpp"

#include <unordered_map>

#include "base/escape.hpp"
#include "base/os/process.hpp"

namespace mfy {
namespace {

struct Labels {
  std::mutex mutex;  // guards the map; nothing is locked under it
  std::unordered_map<const Allocation*, std::string> of;
};

}  // namespace

void set_label(Allocation& allocation, std::string_view label) {
  std::string kept(label);
  auto& labels = per_process<Labels>();
  const std::lock_guard lock(labels.mutex);
  labels.of[&allocation] = std::move(kept);
  allocation.has_debug_info = true;
}

std::string label_of(const Allocation& allocation) {
  if (!allocation.has_debug_info) return {};
  auto& labels = per_process<Labels>();
  const std::lock_guard lock(labels.mutex);
  const auto found = labels.of.find(&allocation);
  return found == labels.of.end() ? std::string() : found->second;
}

void forget_debug_info(Allocation& allocation, bool finished) noexcept {
  ignore_errors([&] {
    auto& labels = per_process<Labels>();
    const std::lock_guard lock(labels.mutex);
    labels.of.erase(&allocation);
  });
  tell_observers(&Observer::forget, allocation, finished);
  allocation.has_debug_info = false;
}

std::string name_of(const Allocation& allocation) {
  if (const std::string label = label_of(allocation); !label.empty()) return in_quotes(label);
  constexpr std::array kinds{"a device buffer", "a pinned buffer", "a shared buffer", "a borrowed buffer"};
  return text(allocation.home ? "an import" : kinds.at(static_cast<Size>(allocation.memory)), " of ",
              Bytes{allocation.size});
}

}  // namespace mfy
