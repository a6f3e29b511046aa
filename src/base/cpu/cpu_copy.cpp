#include "base/cpu/cpu_copy.hpp"

#include <algorithm>
#include <bit>

#include "base/cpu/thread_pool.hpp"
#include "base/os/pages.hpp"

namespace mfy {
namespace {

// Streaming stores end in a fence, which costs as much as copying half of this.
constexpr Size smallest_streamed_run = 2 * kib;
// Enough pieces for a worker that wakes late to still find some.
constexpr Size pieces_wanted = 16;
constexpr Size smallest_piece = 128 * kib;
// A fill repeats a block of this size, which stays in the first-level cache.
constexpr Size fill_block = 16 * kib;

void fill_serially(std::byte* to, Size bytes, std::span<const std::byte> pattern) {
  if (pattern.size() == 1) {
    std::memset(to, std::to_integer<int>(pattern[0]), bytes);
    return;
  }
  std::memcpy(to, pattern.data(), pattern.size());
  for (Size done = pattern.size(), block = done; done < bytes;) {
    const Size step = std::min(block, bytes - done);
    std::memcpy(to + done, to, step);
    done += step;
    if (block < fill_block) block = done;
  }
}

}  // namespace

constinit std::atomic<Size> streaming_from{default_streaming_from};

CopyFunction run_copier(Size bytes, bool streams) {
  return streams && bytes >= smallest_streamed_run ? streaming_loops().front().copy : copy_cached;
}

// Tasks end on the destination's huge-page boundaries, so that two threads never fault in the same page.
ContiguousTasks::ContiguousTasks(std::byte* to, const std::byte* from, Size bytes, Size whole)
    : to_(to),
      from_(from),
      bytes_(bytes),
      copy_(run_copier(bytes, whole >= streaming_from)),
      step_(std::clamp(std::bit_floor(bytes / pieces_wanted), smallest_piece, huge_page_size)),
      lead_(bytes <= step_ ? 0 : address_of(to) % step_) {}

void ContiguousTasks::operator()(Size task) const {
  const Size begin = std::max(task * step_, lead_) - lead_;
  const Size end = std::min((task + 1) * step_ - lead_, bytes_);
  copy_(to_ + begin, from_ + begin, end - begin);
}

void cpu_copy_large(std::byte* to, const std::byte* from, Size bytes) {
  const ContiguousTasks tasks(to, from, bytes, bytes);
  parallel_for(tasks.count(), tasks);
}

void cpu_fill(std::byte* to, Size bytes, std::span<const std::byte> pattern) {
  const Size piece = divide_up(huge_page_size, pattern.size()) * pattern.size();
  parallel_for(divide_up(bytes, piece),
               [=](Size i) { fill_serially(to + i * piece, std::min(piece, bytes - i * piece), pattern); });
}

void touch_pages(Range pages) {
  parallel_for(divide_up(pages.size(), huge_page_size), [=](Size i) {
    const Size begin = pages.begin + i * huge_page_size;
    make_resident({begin, std::min(begin + huge_page_size, pages.end)});
  });
}

}  // namespace mfy
