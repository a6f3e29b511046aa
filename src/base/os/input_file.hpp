// A file that is read by position, from any number of threads.
#pragma once

#include <sys/types.h>

#include <mutex>

#include "base/os/descriptor.hpp"

namespace mfy {

/// It stays open, so it goes on reading the same data if another file takes its name. But all InputFiles together keep
/// only a quarter of the descriptors that the process may have. One beyond that opens its file again for each read, and
/// fails if that has changed.
class InputFile {
 public:
  using Identity = std::pair<dev_t, ino_t>;

  /// Opens a regular file or a block device. Fails with not_found or io. A `name` stands for the path from then on.
  explicit InputFile(const std::string& path, const std::string& name = {});

  const std::string& path() const { return path_; }
  /// As it was when it was opened.
  Size size() const { return version_.size; }
  Identity identity() const { return version_.identity; }
  std::int64_t written_ns() const { return version_.written_ns; }
  /// Whether its path has come to lead to another file, or to none.
  bool has_lost_its_name() const;
  /// Whether the page cache has that byte. The system says yes of any file that the process may not write.
  bool is_cached(Size offset) const;

  /// Fails with io unless it gets all `count` bytes.
  void read(Size offset, std::byte* to, Size count) const;
  std::string read_text(Size offset, Size count) const;
  /// Reads past the page cache; all three arguments are multiples of direct_io_block. Returns how many bytes it got,
  /// which is fewer at the end of the file, after an error, and where O_DIRECT is refused. `read` takes it from there.
  Size try_direct_read(Size offset, std::byte* to, Size count) const;

  /// A write within the same tick of the system's clock as the one before leaves no trace. This waits for that tick to
  /// pass, so that check_unchanged notices every write that comes after it.
  void wait_until_writes_show() const;
  /// Fails with io if the file has been written since it was opened.
  void check_unchanged() const;

 private:
  struct Version {
    Identity identity;
    Size size = 0;
    std::int64_t written_ns = 0;
    friend bool operator==(const Version&, const Version&) = default;
  };

  /// A descriptor that counts against the quarter.
  struct Kept {
    Kept() = default;
    Kept(const Kept&) = delete;
    Kept& operator=(const Kept&) = delete;
    ~Kept();
    /// Takes it if there is room.
    void try_to_keep(Descriptor& opened);
    Descriptor descriptor;
  };

  Version version_of(const Descriptor& file) const;
  void check_version(const Descriptor& file) const;
  Descriptor reopen() const;

  std::string path_;
  std::string absolute_path_;  // if it is not kept open
  Version version_;
  Kept cached_;
  mutable std::once_flag direct_opened_;
  mutable Kept direct_;
  mutable bool refuses_direct_io_ = false;
};

}  // namespace mfy
