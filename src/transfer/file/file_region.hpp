// Bytes of a file that need not be contiguous, and the tasks that read many of them into host memory.
#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <span>
#include <vector>

#include "base/os/pages.hpp"
#include "transfer/file/cache_choice.hpp"

namespace mfy {

/// Equal runs of bytes, which count as one sequence.
struct FileRegion {
  struct Repeat {
    Size count;
    Size pitch;
  };
  /// A sequence may be cut at any multiple of this without parting a number that is to be swapped.
  static constexpr Size grain = 8;

  const InputFile* file = nullptr;
  Size offset = 0;                // of the first run
  Size run = 0;                   // not zero
  std::vector<Repeat> repeats{};  // innermost first
  Size swap = 0;                  // the size of the numbers whose bytes are to be reversed: 0, 2, 4 or 8

  Size offset_of_run(Size index) const;
};

/// One thread's reads. Small neighbours share a system call, through a window.
class Gather {
 public:
  /// Only when it has been flushed.
  void set_direct_io(bool direct_io) { direct_io_ = direct_io; }
  /// The bytes are there at the latest after `flush`.
  void add(const InputFile& file, Size offset, Size count, std::byte* to);
  /// `count` bytes of the region's sequence from `at`.
  void add(const FileRegion& region, Size at, Size count, std::byte* to);
  void flush();
  /// For bytes that are used at once, while they are in the CPU's cache.
  std::span<std::byte> scratch();

 private:
  struct Part {
    Size offset;
    Size count;
    std::byte* to;
  };

  Size window_bytes() const;
  bool joins_window(const InputFile& file, Size offset, Size count) const;

  bool direct_io_ = false;
  const InputFile* file_ = nullptr;
  std::vector<Part> parts_;  // ascending
  Pages window_, scratch_;
};

/// Lends a Gather to each task of a call, so that there are no more windows than tasks that run at once.
class Gathers {
 public:
  explicit Gathers(CacheChoice choice) : cache(choice) {}

  /// Calls `work(gather)`. After a failure that Gather is not used again.
  template <class Work>
  void with_one(Work&& work) {
    std::list<Gather> own;
    std::unique_lock lock(mutex_);
    idle_.empty() ? static_cast<void>(own.emplace_back()) : own.splice(own.end(), idle_, idle_.begin());
    lock.unlock();
    work(own.front());
    lock.lock();
    idle_.splice(idle_.begin(), own);
  }

  const CacheChoice cache;

 private:
  std::mutex mutex_;  // guards the list
  std::list<Gather> idle_;
};

/// The reads of one span, cut into tasks.
class ReadTasks {
 public:
  /// They will have about `bytes` in all, and are sized for that.
  ReadTasks(Gathers& gathers, Size bytes);

  bool is_direct() const { return is_direct_; }
  /// `count` bytes of the region's sequence from `at`, which does not part a number. The region outlives the tasks.
  void add(const FileRegion& region, Size at, Size count, std::byte* to);
  /// No more should be added, as the list takes memory too.
  bool is_full() const;

  Size count() const { return task_starts_.size(); }
  void operator()(Size task) const;

 private:
  struct Piece {
    const FileRegion* region;
    Size at;
    Size count;
    std::byte* to;
  };

  Gathers* gathers_;
  bool is_direct_;
  Size task_bytes_;
  std::vector<Piece> pieces_;
  std::vector<Size> task_starts_;
  Size room_in_task_ = 0;
};

/// The reads of one span whose bytes are only passed on. Each task reads a little at a time into its thread's scratch
/// memory, and calls `use` with it and with how far into the span it begins.
class PassingReadTasks {
 public:
  using Use = std::function<void(std::span<std::byte> bytes, Size done)>;

  /// The region outlives the tasks.
  PassingReadTasks(Gathers& gathers, const FileRegion& region, Size at, Size bytes, Use use);

  Size count() const { return divide_up(bytes_, task_bytes_); }
  void operator()(Size task) const;

 private:
  Gathers* gathers_;
  const FileRegion* region_;
  Size at_, bytes_, task_bytes_;
  bool is_direct_;
  Use use_;
};

}  // namespace mfy
