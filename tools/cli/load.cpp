#include "load.hpp"

#include <algorithm>
#include <map>
#include <memferry/device.hpp>

#include "host_memory.hpp"
#include "input.hpp"
#include "progress.hpp"
#include "sampling.hpp"

namespace cli {
namespace {

// Large enough that the wait after each chunk costs little, and two of them are all the host memory that is needed.
constexpr std::size_t chunk_bytes = 32 * mib;
constexpr std::size_t sample_bytes = 64 * mib;

std::size_t checksum_of(ConstBytes bytes) {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

class Loader {
 public:
  Loader(const mf::Device& device, Input& input, Verification verification)
      : input_(input), verification_(verification), info_(device.info()), stream_(device.stream()) {}

  void upload() {
    // All at the start, so that a file that does not fit fails before it is read.
    upload_seconds_ = sampling::seconds_of([&] { allocate(input_.expected_size().value_or(0)); });
    for (Bytes data = read(chunk_.span()); !data.empty(); data = read(chunk_.span())) {
      while (!data.empty()) data = data.subspan(upload_piece(data));
      show("loading", bytes_, input_.expected_size());
    }
  }

  void verify() {
    if (verification_ == Verification::bytes) input_.rewind();
    const HugePages returned(chunk_bytes);
    std::size_t done = 0;
    for (const Piece& piece : pieces_) {
      const Bytes actual = returned.span().first(piece.buffer.size());
      stream_.copy(piece.buffer, actual);
      if (verification_ == Verification::bytes) {
        const Bytes expected = input_.read(chunk_.span().first(actual.size()));
        if (expected.size() < actual.size())
          throw std::runtime_error(input_.name() + " has shrunk since it was loaded");
        if (const auto at = first_difference(actual, expected)) differs("at byte " + std::to_string(done + *at));
      } else if (checksum_of(actual) != piece.checksum) {
        differs("within bytes " + std::to_string(done) + " to " + std::to_string(done + actual.size() - 1));
      }
      done += actual.size();
      show("verifying", done, bytes_);
    }
  }

  LoadResult result() const {
    LoadResult result;
    result.device = info_;
    result.bytes = bytes_;
    result.buffers = buffers_.size();
    result.verification = verification_;
    mf::Transfer most{mf::Route::none, "there is nothing to copy", 0};
    for (const auto& [route, moved] : routes_) {
      if (moved.bytes > most.bytes) most = moved;
    }
    result.route = most.route;
    result.reason = most.reason;
    if (bytes_ > 0 && !is_simulated(info_)) result.times = LoadTimes{upload_seconds_, upload_seconds_ + read_seconds_};
    return result;
  }

 private:
  /// What one copy wrote.
  struct Piece {
    mf::Buffer<std::byte> buffer;
    std::size_t checksum = 0;
  };

  void allocate(std::size_t bytes) {
    const std::string refusal =
        "cannot put " + size_text(bytes_ + bytes) + " of " + input_.name() + " on " + info_.name;
    if (lives_in_host_memory(info_)) {
      // The margin keeps an endless input from taking the system's last page.
      const std::size_t available = available_host_bytes();
      if (bytes + 8 * chunk_bytes > available) {
        throw std::runtime_error(refusal + ": its memory is the host's, of which " + size_text(available) + " is left");
      }
    }
    try {
      for (; bytes > 0; bytes -= buffers_.back().size()) {
        buffers_.push_back(stream_.allocate<std::byte>(std::min(bytes, info_.max_buffer_bytes)));
      }
    } catch (const mf::Error& error) {
      throw std::runtime_error(refusal + ": " + error.what());
    }
  }

  Bytes read(Bytes room) {
    read_seconds_ += sampling::seconds_of([&] { room = input_.read(room); });
    return room;
  }

  /// Uploads as much of `data` as the current buffer takes, and returns that size.
  std::size_t upload_piece(ConstBytes data) {
    Piece piece;
    mf::Transfer moved;
    upload_seconds_ += sampling::seconds_of([&] {
      if (unfilled_.empty()) {
        if (buffers_begun_ == buffers_.size()) allocate(data.size());
        unfilled_ = buffers_[buffers_begun_++];
      }
      data = data.first(std::min(data.size(), unfilled_.size()));
      piece.buffer = unfilled_.first(data.size());
      moved = stream_.copy(data, piece.buffer);
      stream_.sync();  // or the end of the copy would hide in the time for reading
    });
    unfilled_ = unfilled_.drop_front(data.size());
    if (verification_ == Verification::checksums) piece.checksum = checksum_of(data);
    pieces_.push_back(std::move(piece));
    routes_.try_emplace(moved.route, mf::Transfer{moved.route, moved.reason, 0}).first->second.bytes += data.size();
    bytes_ += data.size();
    return data.size();
  }

  void show(const std::string& activity, std::size_t done, std::optional<std::size_t> total) {
    progress_.show(activity + " " + size_text(done) + (total ? " of " + size_text(*total) : ""));
  }

  [[noreturn]] void differs(const std::string& where) const {
    throw std::runtime_error("what came back from " + info_.name + " differs from " + input_.name() + " " + where +
                             "; unless the input has changed, run `memferry check`");
  }

  Input& input_;
  Verification verification_;
  mf::DeviceInfo info_;
  mf::Stream stream_;
  HugePages chunk_{chunk_bytes};
  Progress progress_;
  std::vector<mf::Buffer<std::byte>> buffers_;
  std::size_t buffers_begun_ = 0;
  mf::Buffer<std::byte> unfilled_;  // the rest of the last buffer begun
  std::vector<Piece> pieces_;
  std::map<mf::Route, mf::Transfer> routes_;
  std::size_t bytes_ = 0;
  double upload_seconds_ = 0;
  double read_seconds_ = 0;
};

}  // namespace

LoadResult load(const LoadOptions& options) {
  const std::unique_ptr<Input> input = options.file ? open_file(*options.file) : generate_sample(sample_bytes);
  const Verification possible = input->expected_size() ? Verification::bytes : Verification::checksums;
  Loader loader(mf::Device::open(options.device), *input, options.verify ? possible : Verification::none);
  loader.upload();
  if (options.verify) loader.verify();
  LoadResult result = loader.result();
  result.file = options.file;
  return result;
}

}  // namespace cli
