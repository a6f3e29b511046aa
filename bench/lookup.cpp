// Finding the pinned range around an address. The registry is the same for every back end, so this uses the host's.
#include <mutex>
#include <random>
#include <set>
#include <shared_mutex>

#include "run.hpp"

namespace bench {
namespace {

constexpr std::size_t range_bytes = 128;
constexpr std::size_t range_pitch = 256;

/// The usual way to keep such a table.
class LockedSet {
 public:
  void insert(const mf::PinInfo& range) {
    const std::unique_lock lock(mutex_);
    ranges_.insert(range);
  }

  std::optional<mf::PinInfo> find_pinned(const void* address) const {
    const std::shared_lock lock(mutex_);
    auto found = ranges_.upper_bound(address);
    if (found == ranges_.begin()) return {};
    --found;
    return address < static_cast<const std::byte*>(found->base) + found->size ? std::optional(*found) : std::nullopt;
  }

 private:
  struct ByBase {
    using is_transparent = void;
    bool operator()(const mf::PinInfo& a, const mf::PinInfo& b) const { return a.base < b.base; }
    bool operator()(const void* address, const mf::PinInfo& range) const { return address < range.base; }
  };

  mutable std::shared_mutex mutex_;
  std::set<mf::PinInfo, ByBase> ranges_;
};

/// The seconds of one lookup, as each thread sees them.
template <class Table>
sampling::Sampler lookups(const Table& table, const std::byte* memory, const std::vector<std::uint32_t>& offsets,
                          unsigned threads) {
  const auto look_up_all = [&table, memory, &offsets] {
    std::size_t right = 0;
    for (const std::uint32_t offset : offsets) {
      const auto found = table.find_pinned(memory + offset);
      right += found && found->base == memory + offset / range_pitch * range_pitch && found->size == range_bytes;
    }
    verify(right == offsets.size(), "every lookup finds its range");
  };
  const auto prepare = [=](unsigned) {
    look_up_all();
    return look_up_all;
  };
  return [=, count = static_cast<double>(offsets.size())] { return seconds_on_threads(threads, prepare) / count; };
}

void measure_among(const Run& run, const mf::Device& device, std::size_t count) {
  std::vector<std::byte> memory(count * range_pitch);
  std::vector<mf::Buffer<std::byte>> pins(count);
  for (std::size_t i = 0; i < count; ++i) pins[i] = device.pin(std::span(memory).subspan(i * range_pitch, range_bytes));
  LockedSet set;
  for (const auto& pin : pins) set.insert({.base = pin.span().data(), .size = pin.size()});

  std::mt19937_64 random(1);
  std::vector<std::uint32_t> offsets(run.scaled(200'000, 500));
  for (std::uint32_t& offset : offsets) {
    const std::size_t range = random() % count;
    offset = static_cast<std::uint32_t>(range * range_pitch + random() % range_bytes);
  }
  for (const unsigned threads : {1U, 2U}) {
    const auto seconds = sampling::interleave(
        {lookups(device, memory.data(), offsets, threads), lookups(set, memory.data(), offsets, threads)},
        run.rounds());
    run.compare(std::to_string(count) + (threads == 1 ? " ranges, one thread" : " ranges, two threads"),
                {"memferry", seconds[0]}, {"std::set", seconds[1]}, speedup_of(threads));
  }
}

}  // namespace

void lookup_group(Run& run) {
  const mf::Device device = mf::Device::open("host");
  run.begin("find_pinned, beside std::set under std::shared_mutex", device);
  for (const std::size_t count : {std::size_t{10}, run.scaled(1000, 30), run.scaled(100'000, 300)}) {
    measure_among(run, device, count);
  }
}

}  // namespace bench
