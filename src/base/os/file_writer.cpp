#include "base/os/file_writer.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <vector>

#include "base/os/pages.hpp"

namespace mfy {
namespace {

// Less than this is left to the last sync, which writes it along with its neighbours.
constexpr Size write_back_from = 256 * kib;

Size bytes_in(ByteParts parts) {
  Size bytes = 0;
  for (const auto& part : parts) bytes += part.size();
  return bytes;
}

}  // namespace

FileWriter::FileWriter(Descriptor file, std::string path, Range to_write, WriteMode mode, bool is_new)
    : path_(std::move(path)), cached_(std::move(file)), is_durable_(mode.durable) {
  // Writes that make a file longer go one at a time. But one in place that fails must not leave zeros.
  const bool is_reserved =
      to_write.size() == 0 || fallocate(cached_.get(), is_new ? 0 : FALLOC_FL_KEEP_SIZE,
                                        static_cast<off_t>(to_write.begin), static_cast<off_t>(to_write.size())) == 0;
  if (!is_reserved && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)) refuse_file("write", path_);
  if (mode.direct_io) direct_ = Descriptor(open(cached_.own_path().c_str(), O_WRONLY | O_CLOEXEC | O_DIRECT));
}

FileWriter FileWriter::in_place(const std::string& path, Range to_write, WriteMode mode) {
  check_regular_or_absent(path);
  const bool is_new = access(path.c_str(), F_OK) != 0;
  Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, DEFFILEMODE));
  if (!file) refuse_file("write", path);
  if (is_new && mode.durable) sync_folder(std::filesystem::path(path).replace_filename("."));
  return {std::move(file), path, to_write, mode, false};
}

void FileWriter::write(Size offset, std::string_view text) const {
  write_cached(offset, std::array{std::as_bytes(std::span(text))});
}

void FileWriter::write(Size offset, ByteParts parts) const {
  const Size bytes = bytes_in(parts);
  if (direct_) {
    if (parts.size() == 1 && (address_of(parts[0].data()) - offset) % direct_io_block == 0) {
      return write_direct(offset, parts[0]);
    }
    // O_DIRECT wants the memory aligned as the file is.
    const Pages window(bytes + direct_io_block);
    std::byte* const start = window.data() + offset % direct_io_block;
    std::byte* end = start;
    for (const auto& part : parts) end = std::ranges::copy(part, end).out;
    return write_direct(offset, {start, end});
  }
  write_cached(offset, parts);
  // So the disk works while the rest is being copied.
  if (is_durable_ && bytes >= write_back_from) {
    sync_file_range(cached_.get(), static_cast<off_t>(offset), static_cast<off_t>(bytes), SYNC_FILE_RANGE_WRITE);
  }
}

/// The ends go through the cache, which must never hold a page that is also written directly.
void FileWriter::write_direct(Size offset, std::span<const std::byte> bytes) const {
  const Size page = std::max(page_size(), direct_io_block);
  const Size head = std::min<Size>(round_up(offset, page) - offset, bytes.size());
  const Size whole_pages = round_down(bytes.size() - head, page);
  write_cached(offset, std::array{bytes.first(head)});
  // Whatever has stopped it, the cached write either gets round or reports.
  const ssize_t written = pwrite(direct_.get(), bytes.data() + head, whole_pages, static_cast<off_t>(offset + head));
  const Size done = head + static_cast<Size>(std::max<ssize_t>(written, 0));
  write_cached(offset + done, std::array{bytes.subspan(done)});
}

void FileWriter::write_cached(Size offset, ByteParts parts) const {
  std::vector<iovec> list;
  list.reserve(parts.size());
  for (const auto& part : parts) {
    if (!part.empty()) list.push_back({const_cast<std::byte*>(part.data()), part.size()});
  }
  for (std::span rest(list); !rest.empty();) {
    const auto count = static_cast<int>(std::min<Size>(rest.size(), IOV_MAX));
    const ssize_t written = pwritev(cached_.get(), rest.data(), count, static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) refuse_file("write", path_, written == 0 ? EIO : errno);
    Size left = static_cast<Size>(written);
    offset += left;
    for (; !rest.empty() && left >= rest[0].iov_len; rest = rest.subspan(1)) left -= rest[0].iov_len;
    if (left != 0) rest[0] = {static_cast<std::byte*>(rest[0].iov_base) + left, rest[0].iov_len - left};
  }
}

void FileWriter::sync() const {
  if (is_durable_ && fsync(cached_.get()) != 0 && errno != EINVAL) refuse_file("write", path_);
}

void check_regular_or_absent(const std::string& path) {
  struct stat old{};
  if (stat(path.c_str(), &old) != 0 && (errno != ENOENT || path.empty())) refuse_file("write", path);
  if (old.st_mode == 0 || S_ISREG(old.st_mode)) return;
  throw Failure(Code::io,
                text("cannot write ", in_quotes(path), ": it is not a regular file",
                     S_ISDIR(old.st_mode) ? "; a save takes a folder with max_shard_bytes" : ""),
                S_ISDIR(old.st_mode) ? EISDIR : EINVAL);
}

/// Only root may give a file away, and some file systems have neither owners nor modes.
void hand_on_access(const std::string& old_path, const Descriptor& file) {
  struct stat old{};
  if (stat(old_path.c_str(), &old) != 0) return;
  const int fresh = file.get();
  if (fchown(fresh, old.st_uid, old.st_gid) != 0) std::ignore = fchown(fresh, static_cast<uid_t>(-1), old.st_gid);
  fchmod(fresh, old.st_mode & ACCESSPERMS);
  std::string value(XATTR_SIZE_MAX, '\0');
  for (const char* name : {"system.posix_acl_access", "system.nfs4_acl", "security.selinux"}) {
    const ssize_t size = getxattr(old_path.c_str(), name, value.data(), value.size());
    if (size >= 0) fsetxattr(fresh, name, value.data(), static_cast<Size>(size), 0);
    if (size < 0 && errno == ENODATA) fremovexattr(fresh, name);  // the new file may have got one from its folder
  }
}

void sync_folder(const std::string& folder) {
  if (const Descriptor opened{open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)}) fsync(opened.get());
}

}  // namespace mfy
