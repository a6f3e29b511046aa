// A file that is written by position, from any number of threads.
#pragma once

#include <span>

#include "base/os/descriptor.hpp"

namespace mfy {

/// Bytes that follow each other in a file, wherever they lie in memory.
using ByteParts = std::span<const std::span<const std::byte>>;

struct WriteMode {
  bool direct_io = false;
  bool durable = true;  // `sync` waits for the disk
};

/// Everything here fails with not_found or io.
class FileWriter {
 public:
  /// `path` is for messages. Reserves the `size` of the new file, so that a full disk shows at once.
  FileWriter(Descriptor file, std::string path, Size size, WriteMode mode)
      : FileWriter(std::move(file), std::move(path), {0, size}, mode, true) {}
  /// Over the bytes that the file has, and creates it if there is none.
  static FileWriter in_place(const std::string& path, Range to_write, WriteMode mode);

  void write(Size offset, ByteParts parts) const;
  void write(Size offset, std::string_view text) const;
  void sync() const;

  const std::string& path() const { return path_; }
  const Descriptor& descriptor() const { return cached_; }

 private:
  FileWriter(Descriptor file, std::string path, Range to_write, WriteMode mode, bool is_new);
  void write_cached(Size offset, ByteParts parts) const;
  void write_direct(Size offset, std::span<const std::byte> bytes) const;

  std::string path_;
  Descriptor cached_;
  Descriptor direct_;  // if it is wanted, and the file system allows it
  bool is_durable_;
};

/// Fails if something other than a regular file has that name.
void check_regular_or_absent(const std::string& path);

/// Gives `file` the owner, permissions and access list of another, as far as can be.
void hand_on_access(const std::string& old_path, const Descriptor& file);

/// Makes the folder's names last. It comes after they have changed, so that it has no failure to report.
void sync_folder(const std::string& folder);

}  // namespace mfy
