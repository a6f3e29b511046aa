#include "base/os/output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <atomic>
#include <cstring>
#include <filesystem>

namespace mfy {
namespace {

namespace fs = std::filesystem;

constexpr Size buffer_bytes = 4 * mib;
// From this size, a system call costs less than a copy into the buffer.
constexpr Size unbuffered_from = 64 * kib;

/// Also where the last link points to nothing yet. The caller's stat has ruled out a loop.
fs::path behind_links(const std::string& path) {
  constexpr int most_links = 40;
  std::error_code error;
  fs::path target = fs::absolute(path, error);
  if (error) refuse_file("write", path, error.value());
  for (int links = 0; links < most_links; ++links) {
    const fs::path next = fs::read_symlink(target, error);
    if (error) break;
    target = target.parent_path() / next;
  }
  return target;
}

}  // namespace

OutputFile::TemporaryName::~TemporaryName() {
  if (!empty()) unlink(c_str());
}

OutputFile::OutputFile(std::string path, Size size, bool direct_io) : path_(std::move(path)) {
  struct stat old{};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  if (!replaces && (errno != ENOENT || path_.empty())) refuse_file("write", path_);
  if (replaces && !S_ISREG(old.st_mode)) {
    fail(Code::io, "cannot write ", in_quotes(path_), ": it is not a regular file, and would be replaced by one");
  }
  // Renaming would get round the file's own protection.
  if (replaces && faccessat(AT_FDCWD, path_.c_str(), W_OK, AT_EACCESS) != 0) refuse_file("write", path_);
  const fs::path target = behind_links(path_);
  target_ = target;
  folder_ = target.parent_path();

  create(replaces ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  const int file = descriptor_.get();
  if (replaces) {
    // Only root may give a file away, and some file systems have neither owners nor modes.
    if (fchown(file, old.st_uid, old.st_gid) != 0) std::ignore = fchown(file, static_cast<uid_t>(-1), old.st_gid);
    fchmod(file, old.st_mode & ACCESSPERMS);
  }
  const bool is_reserved = size == 0 || fallocate(file, 0, 0, static_cast<off_t>(size)) == 0;
  if (!is_reserved && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)) refuse_file("write", path_);
  buffer_ = Pages(std::min(size + 1, buffer_bytes));
  direct_io_ = direct_io && set_direct_io(true);
}

template <class Create>
void OutputFile::take_temporary_name(Create&& create_as) {
  static std::atomic<Size> next{0};
  while (temporary_.empty()) {
    std::string name = text(folder_, "/.memferry-", getpid(), "-", next++, ".tmp");
    if (create_as(name.c_str())) {
      temporary_.swap(name);
    } else if (errno != EEXIST) {
      refuse_file("write", path_);
    }
  }
}

void OutputFile::create(mode_t mode) {
  descriptor_ = Descriptor(open(folder_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  // It gets its name through /proc.
  if (descriptor_ && access(descriptor_.own_path().c_str(), F_OK) == 0) return;
  take_temporary_name([&](const char* name) {
    const int made = open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    if (made >= 0) descriptor_ = Descriptor(made);
    return made >= 0;
  });
}

bool OutputFile::set_direct_io(bool wanted) { return fcntl(descriptor_.get(), F_SETFL, wanted ? O_DIRECT : 0) == 0; }

void OutputFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    // O_DIRECT takes whole blocks, so the last part goes without.
    const Size count = direct_io_ ? round_down(bytes.size(), direct_io_block) : bytes.size();
    const ssize_t written = count == 0 ? 0 : ::write(descriptor_.get(), bytes.data(), count);
    if (written > 0) {
      bytes = bytes.subspan(static_cast<Size>(written));
    } else if (direct_io_ && (written == 0 || errno == EINVAL) && set_direct_io(false)) {
      direct_io_ = false;
    } else if (written == 0 || errno != EINTR) {
      refuse_file("write", path_, written == 0 ? EIO : errno);
    }
  }
}

void OutputFile::append(std::span<const std::byte> bytes) {
  if (!direct_io_ && bytes.size() >= unbuffered_from) {
    write({buffer_.data(), std::exchange(buffered_, 0)});
    return write(bytes);
  }
  while (!bytes.empty()) {
    const Size count = std::min(bytes.size(), buffer_.range().size() - buffered_);
    std::memcpy(buffer_.data() + buffered_, bytes.data(), count);
    bytes = bytes.subspan(count);
    buffered_ += count;
    if (buffered_ == buffer_.range().size()) write({buffer_.data(), std::exchange(buffered_, 0)});
  }
}

void OutputFile::commit() {
  write({buffer_.data(), std::exchange(buffered_, 0)});
  if (fsync(descriptor_.get()) != 0 && errno != EINVAL) refuse_file("write", path_);
  const std::string unnamed = descriptor_.own_path();
  take_temporary_name(
      [&](const char* name) { return linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0; });
  if (rename(temporary_.c_str(), target_.c_str()) != 0) refuse_file("replace", path_);
  temporary_.clear();
  // The file has been replaced, so a folder that cannot be synchronised is no failure.
  if (const Descriptor folder{open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)}) fsync(folder.get());
}

}  // namespace mfy
