#include "transfer/file/cache_choice.hpp"

#include <algorithm>
#include <map>

#include "base/os/process.hpp"

namespace mfy {
namespace {

// What is read through the cache is there for the next load, so direct I/O has to win clearly.
constexpr double least_gain = 1.1;
// Small reads far apart wait for the disk one by one, where read-ahead would have served many.
constexpr Size least_mean_extent = 256 * kib;
constexpr Size probes = 8;

struct Trials {
  std::mutex mutex;  // guards the map, whose entries stay
  std::map<dev_t, ReadTrial> by_file_system;
};

/// Asks about a few pages, evenly spread. The first may be there because a header was read.
bool is_uncached(std::span<const CacheChoice::Extent> extents, Size total) {
  Size cached = 0;
  Size probe = 0;
  Size before = 0;
  for (const auto& [file, offset, bytes] : extents) {
    for (Size at = 0; probe < probes && (at = total / (2 * probes) * (2 * probe + 1)) < before + bytes; ++probe) {
      if (file->is_cached(offset + at - before) && ++cached > 1) return false;
    }
    before += bytes;
  }
  return true;
}

}  // namespace

bool ReadTrial::is_next_direct(Size bytes) {
  // Direct reads go first, as read-ahead would reach into their bytes.
  if (const Size before = begun_.fetch_add(bytes); before < 2 * sample_bytes) return before < sample_bytes;
  const auto cost = [](const Sample& sample) {
    return static_cast<double>(sample.time) / static_cast<double>(sample.bytes);
  };
  const auto is_telling = [](const Sample& sample) { return sample.bytes >= sample_bytes / 2; };
  return std::ranges::all_of(samples_, is_telling) && cost(samples_[1]) * least_gain < cost(samples_[0]);
}

void ReadTrial::note(bool was_direct, Size bytes, Clock::duration time) {
  Sample& sample = samples_[was_direct ? 1 : 0];
  if (sample.bytes >= sample_bytes) return;
  sample.time += time.count();
  sample.bytes += bytes;
}

CacheChoice::CacheChoice(CacheUse use, std::span<const Extent> extents) : is_direct_(use == CacheUse::never) {
  Size total = 0;
  for (const Extent& extent : extents) total += extent.bytes;
  const bool is_large = total >= ReadTrial::sample_bytes && total / extents.size() >= least_mean_extent;
  if (use != CacheUse::automatic || !is_large || !is_uncached(extents, total)) return;
  auto& trials = per_process<Trials>();
  const std::lock_guard lock(trials.mutex);
  trial_ = &trials.by_file_system[extents.front().file->identity().first];
}

}  // namespace mfy
