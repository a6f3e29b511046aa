#include "transfer/file/file_region.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace mfy {
namespace {

// A pread of cached bytes costs as much as copying a few KiB. So a gap of that size is read along, and from the second
// size on the extra copy out of the window would cost more than the call.
constexpr Size cached_gap = 4 * kib;
constexpr Size read_alone_from = 16 * kib;
constexpr Size cached_window = 256 * kib;  // stays in the second-level cache
// With O_DIRECT each call waits for the disk, as long as it takes to transfer this gap.
constexpr Size direct_gap = 128 * kib;
constexpr Size direct_window = 512 * kib;  // each of many threads has one

constexpr Size most_parts = 4096;
constexpr Size most_pieces = 16384;
constexpr Size smallest_task = 256 * kib;
constexpr Size tasks_wanted = 8;

template <class Word, class Swap>
void swap_each(std::byte* data, Size bytes, Swap swap) {
  for (std::byte* at = data; at != data + bytes; at += sizeof(Word)) {
    Word word;
    std::memcpy(&word, at, sizeof word);
    word = swap(word);
    std::memcpy(at, &word, sizeof word);
  }
}

void swap_bytes(std::byte* data, Size bytes, Size width) {
  if (width == 2) swap_each<std::uint16_t>(data, bytes, [](std::uint16_t word) { return __builtin_bswap16(word); });
  if (width == 4) swap_each<std::uint32_t>(data, bytes, [](std::uint32_t word) { return __builtin_bswap32(word); });
  if (width == 8) swap_each<std::uint64_t>(data, bytes, [](std::uint64_t word) { return __builtin_bswap64(word); });
}

Size task_bytes_for(Size span) {
  return std::clamp(std::bit_floor(span / tasks_wanted), smallest_task, huge_page_size);
}

}  // namespace

Size FileRegion::offset_of_run(Size index) const {
  Size at = offset;
  for (const auto [count, pitch] : repeats) {
    at += index % count * pitch;
    index /= count;
  }
  return at;
}

Size Gather::window_bytes() const { return direct_io_ ? direct_window : cached_window; }

bool Gather::joins_window(const InputFile& file, Size offset, Size count) const {
  const Size end = parts_.back().offset + parts_.back().count;
  return &file == file_ && offset >= end && offset - end <= (direct_io_ ? direct_gap : cached_gap) &&
         offset + count - parts_.front().offset <= window_bytes() && parts_.size() < most_parts;
}

void Gather::add(const InputFile& file, Size offset, Size count, std::byte* to) {
  Size done = 0;
  if (count >= read_alone_from) {
    if (!direct_io_) return file.read(offset, to, count);
    if ((offset | address_of(to)) % direct_io_block == 0) {
      done = file.try_direct_read(offset, to, round_down(count, direct_io_block));
    }
  }
  while (done < count) {
    const Size step = std::min(count - done, window_bytes());
    if (!parts_.empty() && !joins_window(file, offset + done, step)) flush();
    file_ = &file;
    parts_.push_back({offset + done, step, to + done});
    done += step;
  }
}

void Gather::add(const FileRegion& region, Size at, Size count, std::byte* to) {
  for (Size done = 0, index = at / region.run, within = at % region.run; done < count; ++index, within = 0) {
    const Size step = std::min(count - done, region.run - within);
    add(*region.file, region.offset_of_run(index) + within, step, to + done);
    done += step;
  }
}

std::span<std::byte> Gather::scratch() {
  if (scratch_.range().size() < window_bytes()) scratch_ = Pages(window_bytes());
  return {scratch_.data(), window_bytes()};
}

void Gather::flush() {
  if (parts_.empty()) return;
  const Part& first = parts_.front();
  if (parts_.size() == 1 && !direct_io_) {
    file_->read(first.offset, first.to, first.count);
  } else {
    if (window_.range().size() <= window_bytes()) window_ = Pages(window_bytes() + direct_io_block);
    const Size begin = direct_io_ ? round_down(first.offset, direct_io_block) : first.offset;
    const Size count = parts_.back().offset + parts_.back().count - begin;
    const Size got = direct_io_ ? file_->try_direct_read(begin, window_.data(), round_up(count, direct_io_block)) : 0;
    if (got < count) file_->read(begin + got, window_.data() + got, count - got);
    for (const Part& part : parts_) std::memcpy(part.to, window_.data() + (part.offset - begin), part.count);
  }
  parts_.clear();
}

ReadTasks::ReadTasks(Gathers& gathers, Size bytes)
    : gathers_(&gathers), is_direct_(gathers.cache.is_next_direct(bytes)), task_bytes_(task_bytes_for(bytes)) {}

void ReadTasks::add(const FileRegion& region, Size at, Size count, std::byte* to) {
  for (Size done = 0; done < count;) {
    // Tasks end on the destination's huge-page boundaries, so that two threads do not fault in the same page.
    const Size to_boundary = round_up(task_bytes_ - address_of(to + done) % task_bytes_, FileRegion::grain);
    const Size step = std::min(count - done, to_boundary);
    if (step > room_in_task_ || done != 0) {
      task_starts_.push_back(pieces_.size());
      room_in_task_ = task_bytes_;
    }
    pieces_.push_back({&region, at + done, step, to + done});
    room_in_task_ -= step;
    done += step;
  }
}

bool ReadTasks::is_full() const { return pieces_.size() >= most_pieces; }

void ReadTasks::operator()(Size task) const {
  const std::span pieces(pieces_.data() + task_starts_[task],
                         pieces_.data() + (task + 1 < count() ? task_starts_[task + 1] : pieces_.size()));
  const Clock::time_point start = Clock::now();
  Size bytes = 0;
  gathers_->with_one([&](Gather& gather) {
    gather.set_direct_io(is_direct_);
    for (const auto& [region, at, count, to] : pieces) {
      bytes += count;
      gather.add(*region, at, count, to);
    }
    gather.flush();
  });
  gathers_->cache.note(is_direct_, bytes, Clock::now() - start);
  for (const Piece& piece : pieces) swap_bytes(piece.to, piece.count, piece.region->swap);
}

PassingReadTasks::PassingReadTasks(Gathers& gathers, const FileRegion& region, Size at, Size bytes, Use use)
    : gathers_(&gathers),
      region_(&region),
      at_(at),
      bytes_(bytes),
      task_bytes_(task_bytes_for(bytes)),
      is_direct_(gathers.cache.is_next_direct(bytes)),
      use_(std::move(use)) {}

void PassingReadTasks::operator()(Size task) const {
  gathers_->with_one([&](Gather& gather) {
    gather.set_direct_io(is_direct_);
    const Size end = std::min((task + 1) * task_bytes_, bytes_);
    for (Size done = task * task_bytes_; done < end;) {
      const std::span read = gather.scratch().first(std::min(gather.scratch().size(), end - done));
      const Clock::time_point start = Clock::now();
      gather.add(*region_, at_ + done, read.size(), read.data());
      gather.flush();
      gathers_->cache.note(is_direct_, read.size(), Clock::now() - start);
      swap_bytes(read.data(), read.size(), region_->swap);
      use_(read, done);
      done += read.size();
    }
  });
}

}  // namespace mfy
