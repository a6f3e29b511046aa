#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

namespace cuda_double {

/// Maps opaque handles to objects. The handle freed last is given out next, as real drivers may do.
template <class Handle, class Object>
class HandleTable {
 public:
  explicit HandleTable(std::uintptr_t first_handle) : next_(first_handle) {}

  Handle add(std::shared_ptr<Object> object) {
    if (free_.empty()) free_.push_back(reinterpret_cast<Handle>(next_ += alignof(std::max_align_t)));
    Handle handle = free_.back();
    objects_.emplace(handle, std::move(object));
    free_.pop_back();
    return handle;
  }

  /// Null for an unknown handle.
  std::shared_ptr<Object> find(Handle handle) const {
    const auto found = objects_.find(handle);
    return found == objects_.end() ? nullptr : found->second;
  }

  void remove(Handle handle) {
    if (objects_.erase(handle) != 0) free_.push_back(handle);
  }

  /// Returns how many objects matched.
  template <class Predicate>
  std::size_t remove_if(Predicate matches) {
    return std::erase_if(objects_, [&](const auto& entry) {
      if (!matches(*entry.second)) return false;
      free_.push_back(entry.first);
      return true;
    });
  }

  std::size_t size() const { return objects_.size(); }

 private:
  std::map<Handle, std::shared_ptr<Object>> objects_;
  std::vector<Handle> free_;
  std::uintptr_t next_;
};

}  // namespace cuda_double
