#include "base/os/input_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <filesystem>
#include <thread>

#include "base/os/pages.hpp"

namespace mfy {
namespace {

constexpr Size kept_part_of_descriptors = 4;
// Linux stamps files with a clock that ticks at least a hundred times a second.
constexpr std::int64_t longest_clock_tick_ns = 10'000'000;

constinit std::atomic<Size> descriptors_kept{0};

std::int64_t in_nanoseconds(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

Descriptor open_to_read(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer before it could be refused.
  int opened = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  // With it, a file that a file server has leased to a client is refused until the lease has been broken.
  while (opened < 0 && (errno == EWOULDBLOCK || errno == EINTR)) {
    opened = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY);
  }
  if (opened < 0) refuse_file("open", path);
  return Descriptor(opened);
}

}  // namespace

InputFile::Kept::~Kept() {
  if (descriptor) --descriptors_kept;
}

void InputFile::Kept::try_to_keep(Descriptor& opened) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (++descriptors_kept <= limit.rlim_cur / kept_part_of_descriptors) {
    descriptor = std::move(opened);
  } else {
    --descriptors_kept;
  }
}

InputFile::InputFile(const std::string& path, const std::string& name) : path_(name.empty() ? path : name) {
  Descriptor opened = open_to_read(path);
  version_ = version_of(opened);
  if (fcntl(opened.get(), F_SETFL, 0) != 0) refuse_file("open", path_);
  cached_.try_to_keep(opened);
  if (!cached_.descriptor) absolute_path_ = std::filesystem::absolute(path);
}

bool InputFile::has_lost_its_name() const {
  struct stat status{};
  return stat(path_.c_str(), &status) != 0 || Identity(status.st_dev, status.st_ino) != identity();
}

/// Nothing touches the mapping, so nothing is read and no signal can come.
bool InputFile::is_cached(Size offset) const {
  const Descriptor again = cached_.descriptor ? Descriptor() : reopen();
  void* const page = mmap(nullptr, 1, PROT_NONE, MAP_SHARED, (again ? again : cached_.descriptor).get(),
                          static_cast<off_t>(round_down(offset, page_size())));
  if (page == MAP_FAILED) return true;
  unsigned char state = 1;
  mincore(page, 1, &state);
  munmap(page, 1);
  return (state & 1U) != 0;
}

InputFile::Version InputFile::version_of(const Descriptor& file) const {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) refuse_file("open", path_);
  if (S_ISDIR(status.st_mode)) refuse_file("read", path_, EISDIR);
  if (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode)) {
    throw Failure(Code::io,
                  text("cannot read ", in_quotes(path_), " by position: it is a pipe, a socket or a character device"),
                  ESPIPE);
  }
  const off_t end = S_ISREG(status.st_mode) ? status.st_size : lseek(file.get(), 0, SEEK_END);
  if (end < 0) refuse_file("open", path_);
  return {{status.st_dev, status.st_ino}, static_cast<Size>(end), in_nanoseconds(status.st_mtim)};
}

void InputFile::check_version(const Descriptor& file) const {
  const Version now = version_of(file);
  if (now == version_) return;
  throw Failure(Code::io,
                text("cannot read ", in_quotes(path_), ": it has been ",
                     now.identity != identity() ? "replaced"
                     : now.size < size()        ? "cut short"
                                                : "changed",
                     " since it was opened; open it again"),
                ESTALE);
}

Descriptor InputFile::reopen() const {
  Descriptor again = open_to_read(absolute_path_);
  check_version(again);
  return again;
}

void InputFile::wait_until_writes_show() const {
  for (timespec now{}; clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0;) {
    // A stamp that lies further ahead is another machine's.
    const std::int64_t ahead = version_.written_ns - in_nanoseconds(now);
    if (ahead < 0 || ahead > longest_clock_tick_ns) return;
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

void InputFile::check_unchanged() const {
  cached_.descriptor ? check_version(cached_.descriptor) : static_cast<void>(reopen());
}

void InputFile::read(Size offset, std::byte* to, Size count) const {
  const Descriptor again = cached_.descriptor ? Descriptor() : reopen();
  const int file = (again ? again : cached_.descriptor).get();
  for (Size done = 0; done < count;) {
    const ssize_t got = pread(file, to + done, count - done, static_cast<off_t>(offset + done));
    if (got > 0) {
      done += static_cast<Size>(got);
    } else if (got == 0) {
      throw Failure(Code::io,
                    text("cannot read ", in_quotes(path_), ": it has been cut short, and no longer has byte ",
                         offset + done, " of its ", Bytes{size()}),
                    ESTALE);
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
  const auto open_directly = [this] {
    const Descriptor again = cached_.descriptor ? Descriptor() : reopen();
    return Descriptor(open((again ? again : cached_.descriptor).own_path().c_str(), O_RDONLY | O_CLOEXEC | O_DIRECT));
  };
  std::call_once(direct_opened_, [&] {
    Descriptor opened;
    refuses_direct_io_ = !ignore_errors([&] { opened = open_directly(); }) || !opened;
    if (opened) direct_.try_to_keep(opened);
  });
  if (refuses_direct_io_) return 0;
  const Descriptor again = direct_.descriptor ? Descriptor() : open_directly();
  const ssize_t got = pread((again ? again : direct_.descriptor).get(), to, count, static_cast<off_t>(offset));
  return got > 0 ? static_cast<Size>(got) : 0;
}

}  // namespace mfy
