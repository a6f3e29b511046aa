#include "base/os/input_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

namespace mfy {

// Without O_NONBLOCK, opening a pipe would wait for a writer before it could be refused.
InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)) {
  struct stat status{};
  if (!descriptor_ || fstat(descriptor_.get(), &status) != 0) refuse_file("open", path_);
  if (S_ISDIR(status.st_mode)) refuse_file("read", path_, EISDIR);
  if (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode)) {
    fail(Code::io, "cannot read ", in_quotes(path_), " by position: it is a pipe, a socket or a character device");
  }
  const off_t end = S_ISREG(status.st_mode) ? status.st_size : lseek(descriptor_.get(), 0, SEEK_END);
  if (end < 0 || fcntl(descriptor_.get(), F_SETFL, 0) != 0) refuse_file("open", path_);
  size_ = static_cast<Size>(end);
}

void InputFile::read(Size offset, std::byte* to, Size count) const {
  for (Size done = 0; done < count;) {
    const ssize_t got = pread(descriptor_.get(), to + done, count - done, static_cast<off_t>(offset + done));
    if (got > 0) {
      done += static_cast<Size>(got);
    } else if (got == 0) {
      fail(Code::io, "cannot read ", in_quotes(path_), ": it has been cut short, and no longer has byte ",
           offset + done, " of its ", Bytes{size_});
    } else if (errno != EINTR) {
      refuse_file("read", path_);
    }
  }
}

std::string InputFile::read_text(Size offset, Size count) const {
  std::string out(count, '\0');
  read(offset, reinterpret_cast<std::byte*>(out.data()), count);
  return out;
}

Size InputFile::try_direct_read(Size offset, std::byte* to, Size count) const {
  std::call_once(direct_opened_, [this] {
    direct_ = Descriptor(open(descriptor_.own_path().c_str(), O_RDONLY | O_CLOEXEC | O_DIRECT));
  });
  const ssize_t got = direct_ ? pread(direct_.get(), to, count, static_cast<off_t>(offset)) : 0;
  return got > 0 ? static_cast<Size>(got) : 0;
}

}  // namespace mfy
