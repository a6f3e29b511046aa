// `memferry load` on bytes with no format.
#include <algorithm>
#include <map>
#include <memferry/device.hpp>

#include "host_memory.hpp"
#include "load.hpp"
#include "sampling.hpp"

namespace cli {
namespace {

std::size_t checksum_of(ConstBytes bytes) {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

class Loader {
 public:
  Loader(const mf::Device& device, Input& input, Verification verification)
      : input_(input), verification_(verification), info_(device.info()), stream_(device.stream()) {}

  void upload(const LoadOptions& options) {
    // All at the start, so that a file that does not fit fails before it is read.
    seconds_ = sampling::seconds_of([&] { allocate(input_.expected_size().value_or(0)); });
    // Files under /sys claim a page and have less, so a small file's size is not relied on.
    if (const auto path = input_.path(); path && input_.expected_size() > mf::detect_bytes) {
      return read_by_position(*path, file_options(options, progress_));
    }
    for (Bytes data = read_chunk(options); !data.empty(); data = read_chunk(options)) {
      while (!data.empty()) data = data.subspan(upload_piece(data));
      show(progress_, "loading", bytes_, input_.expected_size());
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
      show(progress_, "verifying", done, bytes_);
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
    result.seconds = seconds_;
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
    check_host_has_room(info_, bytes, refusal);
    try {
      for (; bytes > 0; bytes -= buffers_.back().size()) {
        buffers_.push_back(stream_.allocate<std::byte>(std::min(bytes, info_.max_buffer_bytes)));
      }
    } catch (const mf::Error& error) {
      throw std::runtime_error(refusal + ": " + error.what());
    }
  }

  void read_by_position(const std::string& path, const mf::FileOptions& options) {
    std::vector<mf::FileRange> ranges;
    for (const mf::Buffer<std::byte>& buffer : buffers_) {
      ranges.emplace_back(bytes_, buffer);
      bytes_ += buffer.size();
      for (std::size_t at = 0; at < buffer.size(); at += chunk_bytes) {
        pieces_.push_back({buffer.slice(at, std::min(chunk_bytes, buffer.size() - at))});
      }
    }
    seconds_ += sampling::seconds_of([&] {
      const mf::Transfer moved = mf::read_file(stream_, path, ranges, options);
      stream_.sync();
      routes_[moved.route] = moved;
    });
  }

  Bytes read_chunk(const LoadOptions& options) {
    Bytes data;
    const double seconds = sampling::seconds_of([&] { data = input_.read(chunk_.span()); });
    if (options.file) seconds_ += seconds;  // generating the sample is no part of loading it
    return data;
  }

  /// Uploads as much of `data` as the current buffer takes, and returns that size.
  std::size_t upload_piece(ConstBytes data) {
    Piece piece;
    mf::Transfer moved;
    seconds_ += sampling::seconds_of([&] {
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

  [[noreturn]] void differs(const std::string& where) const { report_difference(info_, input_.name() + " " + where); }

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
  double seconds_ = 0;
};

}  // namespace

LoadResult load_bytes(Input& input, const LoadOptions& options) {
  const Verification possible = input.expected_size() ? Verification::bytes : Verification::checksums;
  Loader loader(mf::Device::open(options.device), input, options.verify ? possible : Verification::none);
  loader.upload(options);
  if (options.verify) loader.verify();
  return loader.result();
}

}  // namespace cli
