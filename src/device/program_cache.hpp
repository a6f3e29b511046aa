// The kernels that have been built for one device. They last as long as it does.
#pragma once

#include <map>
#include <mutex>
#include <unordered_map>

#include "backend/backend.hpp"

namespace mfy {

class ProgramCache {
 public:
  /// `kernel_id` is unique to one Kernel object, and spares comparing its source. Equal sources share one build.
  Program& get(Backend& backend, Size kernel_id, const KernelSource& source) {
    if (Program* known = find(kernel_id)) return *known;
    std::unique_lock lock(mutex_);
    Build& build = by_source_[source];
    lock.unlock();  // a build takes long, and launches of other kernels go on
    Program& program = build.once(backend, source);
    lock.lock();
    if (by_id_.size() >= most_ids) by_id_.clear();
    by_id_.emplace(kernel_id, &program);
    return program;
  }

  /// Null unless `get` has been called with that number lately.
  Program* find(Size kernel_id) {
    const std::lock_guard lock(mutex_);
    const auto known = by_id_.find(kernel_id);
    return known == by_id_.end() ? nullptr : known->second;
  }

 private:
  struct Build {
    /// After a failure, the next caller tries again.
    Program& once(Backend& backend, const KernelSource& source) {
      const std::lock_guard lock(mutex);
      if (!program) program = backend.build(source);
      return *program;
    }

    std::mutex mutex;  // guards program; never held together with the cache's
    std::unique_ptr<Program> program;
  };

  static constexpr Size most_ids = 1024;  // a program may make a new Kernel for every launch

  std::mutex mutex_;  // guards both maps
  std::map<KernelSource, Build> by_source_;
  std::unordered_map<Size, Program*> by_id_;
};

}  // namespace mfy
