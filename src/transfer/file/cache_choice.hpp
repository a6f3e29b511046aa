// Whether reads go through the page cache or past it.
//
// For a large read of what is not cached, direct I/O saves a copy and the eviction of other files. But some file
// systems are far slower without their read-ahead, and nothing says which. So the first such reads of a process on each
// file system are a trial: some bytes go each way and are timed, and all later ones go the faster way.
#pragma once

#include <atomic>
#include <span>

#include "base/os/input_file.hpp"
#include "base/wakeup.hpp"

namespace mfy {

enum class CacheUse { automatic, always, never };

/// The trial on one file system. Safe from any thread.
class ReadTrial {
 public:
  /// Of each way.
  static constexpr Size sample_bytes = 32 * mib;

  bool is_next_direct(Size bytes);
  /// One thread has taken that long.
  void note(bool was_direct, Size bytes, Clock::duration time);

 private:
  struct Sample {
    std::atomic<Size> bytes{0};
    std::atomic<Clock::rep> time{0};
  };

  std::atomic<Size> begun_{0};
  std::array<Sample, 2> samples_;  // cached, then direct
};

/// For the reads of one call.
class CacheChoice {
 public:
  /// Where a call reads, roughly.
  struct Extent {
    const InputFile* file;
    Size offset;
    Size bytes;
  };

  CacheChoice(CacheUse use, std::span<const Extent> extents);

  bool may_be_direct() const { return is_direct_ || trial_; }
  bool is_next_direct(Size bytes) const { return trial_ ? trial_->is_next_direct(bytes) : is_direct_; }
  void note(bool was_direct, Size bytes, Clock::duration time) const {
    if (trial_) trial_->note(was_direct, bytes, time);
  }

 private:
  bool is_direct_;
  ReadTrial* trial_ = nullptr;
};

}  // namespace mfy
