#include "input.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memferry/tensor_file.hpp>
#include <system_error>

namespace cli {
namespace {

/// Read, not mapped: a mapping of a file that shrinks would crash the command, and not every file can be mapped.
class File final : public Input {
 public:
  explicit File(const std::string& path)
      : path_(path == "-" ? "/dev/stdin" : path),
        name_(path == "-" ? "standard input" : quoted_name(path)),
        descriptor_(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) fail("open", errno);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() override { close(descriptor_); }

  void examine() {
    struct stat status{};
    if (fstat(descriptor_, &status) != 0) fail("examine", errno);
    if (S_ISDIR(status.st_mode)) fail("load", EISDIR);
    // Files under /proc claim to be empty and differ at each reading, so they count as pipes.
    start_ = S_ISREG(status.st_mode) ? lseek(descriptor_, 0, SEEK_CUR) : -1;
    if (start_ >= 0 && status.st_size > start_) size_ = static_cast<std::size_t>(status.st_size - start_);
  }

  std::string name() const override { return name_; }
  std::optional<std::size_t> expected_size() const override { return size_; }

  std::optional<std::string> path() const override {
    return size_ && start_ == 0 ? std::optional(path_) : std::nullopt;
  }

  ConstBytes peek(std::size_t count) override {
    peeked_.resize(count);
    unread_ = read(peeked_);
    return unread_;
  }

  Bytes read(Bytes room) override {
    std::size_t done = std::min(room.size(), unread_.size());
    std::copy_n(unread_.begin(), done, room.begin());
    unread_ = unread_.subspan(done);
    while (done < room.size() && !ended_) {
      const ssize_t count = ::read(descriptor_, room.data() + done, room.size() - done);
      if (count >= 0) {
        done += static_cast<std::size_t>(count);
        ended_ = count == 0;
      } else if (errno == EAGAIN) {  // an inherited descriptor may be non-blocking
        pollfd readable{descriptor_, POLLIN, 0};
        poll(&readable, 1, -1);
      } else if (errno != EINTR) {
        fail("read", errno);
      }
    }
    return room.first(done);
  }

  void rewind() override {
    if (lseek(descriptor_, start_, SEEK_SET) < 0) fail("rewind", errno);
    ended_ = false;
    unread_ = {};
  }

 private:
  [[noreturn]] void fail(const char* action, int error) const {
    throw std::system_error(error, std::generic_category(), std::string("cannot ") + action + " " + name_);
  }

  std::string path_;
  std::string name_;
  int descriptor_;
  off_t start_ = 0;
  std::optional<std::size_t> size_;
  std::vector<std::byte> peeked_;
  ConstBytes unread_;   // of those
  bool ended_ = false;  // a terminal reports its end only once
};

class Sample final : public Input {
 public:
  explicit Sample(std::size_t size) : size_(size) {}

  std::string name() const override { return "the generated sample"; }
  std::optional<std::size_t> expected_size() const override { return size_; }
  Bytes read(Bytes room) override {
    const Bytes part = room.first(std::min(room.size(), size_ - position_));
    randomise(part, 0, position_);
    position_ += part.size();
    return part;
  }
  void rewind() override { position_ = 0; }

 private:
  std::size_t size_;
  std::size_t position_ = 0;
};

}  // namespace

std::string quoted_name(const std::string& name) { return std::string("'").append(memferry::escape(name)) + "'"; }

std::unique_ptr<Input> open_file(const std::string& path) {
  auto file = std::make_unique<File>(path);
  file->examine();
  return file;
}

std::unique_ptr<Input> generate_sample(std::size_t size) { return std::make_unique<Sample>(size); }

}  // namespace cli
