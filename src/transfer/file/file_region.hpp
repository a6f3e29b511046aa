// Bytes of a file that need not be contiguous, and reading many of them into host memory on several threads.
#pragma once

#include <vector>

#include "base/os/input_file.hpp"
#include "base/os/pages.hpp"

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
  explicit Gather(bool direct_io) : direct_io_(direct_io) {}

  /// The bytes are there at the latest after `flush`.
  void add(const InputFile& file, Size offset, Size count, std::byte* to);
  void flush();

 private:
  struct Part {
    Size offset;
    Size count;
    std::byte* to;
  };

  Size window_bytes() const;
  bool joins_window(const InputFile& file, Size offset, Size count) const;

  bool direct_io_;
  const InputFile* file_ = nullptr;
  std::vector<Part> parts_;  // ascending
  Pages window_;
};

/// Collects reads, then does them all in parallel.
class ParallelReads {
 public:
  explicit ParallelReads(bool direct_io);

  /// Sizes the threads' tasks for rounds of about this many bytes.
  void expect(Size bytes);
  /// `count` bytes of the region's sequence from `at`, which does not part a number. The region outlives `run`.
  void add(const FileRegion& region, Size at, Size count, std::byte* to);
  Size bytes() const { return bytes_; }
  /// No more should be added, as the list takes memory too.
  bool is_full() const;
  /// Returns the bytes read. After a failure the object is of no more use.
  Size run();

 private:
  struct Piece {
    const FileRegion* region;
    Size at;
    Size count;
    std::byte* to;
  };

  void run_task(Size task, Gather& gather) const;

  std::vector<Gather> gathers_;  // one for each thread
  std::vector<Piece> pieces_;
  std::vector<Size> task_starts_;
  Size task_bytes_ = huge_page_size;
  Size room_in_task_ = 0;
  Size bytes_ = 0;
};

}  // namespace mfy
