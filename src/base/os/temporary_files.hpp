// The files that a save writes before it renames them, and clearing away those that a killed one has left.
//
// A live save holds a lock on its file, which ends with its process. Locks may not reach from one machine to another,
// so a file's name says which running system made it. That of another counts as abandoned only by its age.
#pragma once

#include "base/os/descriptor.hpp"

namespace mfy {

/// A new one at each call.
std::string temporary_name_in(const std::string& folder);

/// Marks a new file as in use for as long as it is open. Returns false if it had been cleared away just before.
bool claim_temporary(const Descriptor& file);

/// Tries it, since the mounts of object stores may not. A failure is reported as one to write `path`.
bool can_rename_in(const std::string& folder, std::string_view path);

/// A hidden folder for the files of one save, which is removed with all that is left in it.
class TemporaryFolder {
 public:
  /// A failure is reported as one to write `path`.
  TemporaryFolder(const std::string& parent, std::string_view path);
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
  Descriptor claim_;
};

/// Listing a large folder is slow, so this returns at once unless it would take under a hundredth of the time.
void clear_abandoned_temporaries(const std::string& folder);

}  // namespace mfy
