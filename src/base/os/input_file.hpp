// A file that is read by position, from any number of threads.
#pragma once

#include <mutex>

#include "base/os/descriptor.hpp"

namespace mfy {

class InputFile {
 public:
  /// Opens a regular file or a block device. Fails with not_found or io.
  explicit InputFile(std::string path);

  const std::string& path() const { return path_; }
  /// As it was when it was opened.
  Size size() const { return size_; }

  /// Fails with io unless it gets all `count` bytes.
  void read(Size offset, std::byte* to, Size count) const;
  std::string read_text(Size offset, Size count) const;
  /// Reads past the page cache; all three arguments are multiples of direct_io_block. Returns how many bytes it got,
  /// which is fewer at the end of the file, after an error, and where O_DIRECT is refused. `read` takes it from there.
  Size try_direct_read(Size offset, std::byte* to, Size count) const;

 private:
  std::string path_;
  Descriptor descriptor_;
  Size size_ = 0;
  mutable std::once_flag direct_opened_;
  mutable Descriptor direct_;
};

}  // namespace mfy
