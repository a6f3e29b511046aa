#include "base/os/temporary_files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "base/os/process.hpp"
#include "base/wakeup.hpp"

namespace mfy {
namespace {

constexpr std::string_view temporary_prefix = ".memferry-";
constexpr std::string_view temporary_suffix = ".tmp";
constexpr time_t abandoned_after_seconds = time_t{24} * 60 * 60;
constexpr int listing_part_of_time = 100;

struct LastListing {
  std::mutex mutex;  // guards both
  std::string folder;
  Clock::time_point next_due;
};

/// The same for all processes on one running system, containers included.
std::string prefix_of_this_system() {
  std::string boot_id;
  std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), boot_id, '-');
  return text(temporary_prefix, boot_id, "-");
}

void remove_whole(const std::string& path) {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

void remove_if_abandoned(const std::string& path, bool is_of_this_system) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))) return;
  const bool is_unlocked = flock(file.get(), LOCK_SH | LOCK_NB) == 0;
  if (!is_unlocked && errno == EWOULDBLOCK) return;
  if ((is_unlocked && is_of_this_system) || time(nullptr) - status.st_mtime > abandoned_after_seconds) {
    remove_whole(path);
  }
}

}  // namespace

std::string temporary_name_in(const std::string& folder) {
  static constinit std::atomic<Size> next{0};
  return text(folder, "/", prefix_of_this_system(), getpid(), "-", next++, temporary_suffix);
}

bool claim_temporary(const Descriptor& file) {
  while (flock(file.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
  struct stat status{};
  return fstat(file.get(), &status) != 0 || status.st_nlink != 0;
}

bool can_rename_in(const std::string& folder, std::string_view path) {
  std::string before;
  for (Descriptor made; !made;) {
    before = temporary_name_in(folder);
    made = Descriptor(open(before.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, S_IRUSR));
    if (!made && errno != EEXIST) refuse_file("write", path);
  }
  const std::string after = temporary_name_in(folder);
  const int error = rename(before.c_str(), after.c_str()) == 0 ? 0 : errno;
  unlink((error == 0 ? after : before).c_str());
  return error != ENOSYS && error != EOPNOTSUPP && error != EXDEV && error != EPERM;
}

TemporaryFolder::TemporaryFolder(const std::string& parent, std::string_view path) {
  while (!claim_ || !claim_temporary(claim_)) {
    claim_ = {};
    path_ = temporary_name_in(parent);
    if (mkdir(path_.c_str(), ACCESSPERMS) != 0) {
      if (errno != EEXIST) refuse_file("write", path);
      continue;
    }
    const int opened = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int error = opened < 0 ? errno : 0;
    claim_ = Descriptor(opened);
    if (claim_ || error == ENOENT) continue;
    rmdir(path_.c_str());
    refuse_file("write", path, error);
  }
}

TemporaryFolder::~TemporaryFolder() {
  ignore_errors([this] { remove_whole(path_); });
}

void clear_abandoned_temporaries(const std::string& folder) {
  auto& last = per_process<LastListing>();
  const Clock::time_point start = Clock::now();
  if (const std::lock_guard lock(last.mutex); folder == last.folder && start < last.next_due) return;

  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    const std::string_view name = static_cast<const char*>(entry->d_name);
    if (!name.starts_with(temporary_prefix) || !name.ends_with(temporary_suffix)) continue;
    remove_if_abandoned(text(folder, "/", name), name.starts_with(prefix_of_this_system()));
  }
  const std::lock_guard lock(last.mutex);
  last.folder = folder;
  last.next_due = start + listing_part_of_time * (Clock::now() - start);
}

}  // namespace mfy
