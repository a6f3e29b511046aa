// A round trip through a shared import moves no bytes, so its size should not matter.
#include <memferry/allocators.hpp>

#include "run.hpp"

namespace bench {
namespace {

using ImportableWords = std::vector<std::uint32_t, mf::ImportAllocator<std::uint32_t>>;

class SharedWords {
 public:
  SharedWords(const mf::Device& device, std::size_t bytes)
      : stream_(device.stream()), home_(bytes / sizeof(std::uint32_t), device), import_(device.import_host(home_)) {
    randomise(home_, bytes);
  }

  void round_trip() const {
    stream_.publish(import_);
    stream_.fetch(import_);
    stream_.sync();
  }

  /// Has the device copy the first words over the last ones.
  void check() const {
    constexpr std::size_t count = 1024;
    stream_.publish(import_);
    stream_.copy(import_.first(count), import_.last(count));
    stream_.fetch(import_);
    stream_.sync();
    verify(import_.zero_copy() && std::ranges::equal(std::span(home_).first(count), std::span(home_).last(count)),
           "the device and the host see each other's writes");
  }

 private:
  mf::Stream stream_;
  ImportableWords home_;
  mf::Buffer<std::uint32_t> import_;
};

}  // namespace

void import_group(Run& run) {
  const mf::Device device = mf::Device::open(run.device());
  run.begin("Shared import: publish, fetch and sync", device);
  const std::size_t bytes = run.scaled(gib, 4 * mib);
  if (const auto refusal = mf::check_import(device.info(), reinterpret_cast<void*>(gib), bytes)) {
    return skip(size_name(bytes), refusal->message);
  }
  const SharedWords large(device, bytes);
  const SharedWords small(device, mib);
  const auto seconds = sampling::interleave(
      {sampling::looped([&] { large.round_trip(); }), sampling::looped([&] { small.round_trip(); })}, 3 * run.rounds());
  large.check();
  small.check();
  // The same cost, within what the wake-up of a driver's threads varies by.
  run.compare("round trip", {size_name(bytes), seconds[0]}, {size_name(mib), seconds[1]}, cost_within(1.1));
}

}  // namespace bench
