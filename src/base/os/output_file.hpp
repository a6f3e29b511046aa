// A file that is written, and then takes the place of its target in one step.
#pragma once

#include "base/os/file_writer.hpp"
#include "base/os/save_order.hpp"

namespace mfy {

/// Until `commit` the target is untouched. Where the file system has O_TMPFILE the new file has no name either, so a
/// kill leaves nothing behind; elsewhere a later save clears what it has left. A mount that cannot rename, as those of
/// object stores, gets a new file written under its own name, and none replaced.
class OutputFile {
 public:
  /// Fails with not_found or io, as do the others.
  OutputFile(std::string path, Size size, WriteMode mode);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  const FileWriter& writer() const { return writer_; }
  /// The mount of an object store takes its bytes only in order.
  bool is_sequential() const { return temporary_ == target_; }
  SaveOrder& order() { return order_; }
  /// Gives it its name. It has been written and synchronised.
  void commit();

 private:
  /// A name in the target's folder, which is removed again unless it is cleared.
  struct TemporaryName : std::string {
    ~TemporaryName();
  };

  Descriptor create();
  Descriptor create(mode_t mode);
  void take_its_place();
  template <class Create>
  void take_temporary_name(Create&& create_as);

  const std::string path_;  // as the user gave it
  const std::string target_;
  const std::string folder_;
  const bool is_durable_;
  SaveOrder order_;
  TemporaryName temporary_;
  const FileWriter writer_;
};

/// For a mount that cannot rename.
[[noreturn]] void refuse_to_replace(std::string_view path);

}  // namespace mfy
