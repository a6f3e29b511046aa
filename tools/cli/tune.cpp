#include "tune.hpp"

#include <algorithm>
#include <cstdlib>
#include <memferry/memferry.hpp>
#include <thread>

#include "host_memory.hpp"
#include "plain_driver.hpp"
#include "progress.hpp"
#include "sampling.hpp"

namespace cli {
namespace {

// A rival must win by more than the noise between runs to displace the default.
constexpr double margin = 1.05;
constexpr std::size_t never = mf::unlimited;

using Sizes = std::vector<std::size_t>;

std::string value_of(std::size_t bytes) {
  if (bytes == never) return "unlimited";
  if (bytes == 0 || bytes % kib != 0) return std::to_string(bytes);
  return bytes % mib == 0 ? std::to_string(bytes / mib) + "MiB" : std::to_string(bytes / kib) + "KiB";
}

void set(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

/// The library reads its settings when it opens a device, so each setting gets the device afresh.
struct OpenDevice {
  OpenDevice(const std::string& name, Bytes memory)
      : device(mf::Device::open(name)),
        stream(device.stream()),
        host(memory),
        buffer(device.allocate<std::byte>(host.size())) {}

  sampling::Sampler upload(std::size_t bytes, mf::Route route = {}) const {
    return sampling::looped([this, route, part = buffer.first(bytes)] {
      stream.copy(host.first(part.size()), part, {route});
      stream.sync();
    });
  }
  sampling::Sampler download(std::size_t bytes, mf::Route route) const {
    return sampling::looped(
        [this, route, part = buffer.first(bytes)] { stream.copy(part, host.first(part.size()), {route}); });
  }

  mf::Device device;
  mf::Stream stream;
  Bytes host;
  mf::Buffer<std::byte> buffer;
};

class Tuner {
 public:
  explicit Tuner(const BenchOptions& options) : options_(options) {
    const mf::Device device = mf::Device::open(options.device);
    result_.device = device.info();
    if (is_simulated(result_.device))
      throw std::runtime_error(result_.device.name + " is simulated, and has no speed to tune");
    context_ = plain_driver_for(
        device);  // keeps CUDA's context, which takes long to make, while the device is opened again and again
    largest_ = std::clamp(options.sizes.back(), mib, std::min(128 * mib, result_.device.max_buffer_bytes));
    heap_ = std::make_unique<HeapBytes>(largest_);
    randomise(heap_->span(), seed);
  }

  TuneResult run() {
    tune_threads();
    tune_streaming();
    tune_slots();
    tune_routes();
    tune_packing();
    // Every download has written this memory, and every upload has read it.
    if (const auto at = first_difference(heap_->span(), seed)) {
      throw std::runtime_error("a copy differs at byte " + std::to_string(*at) + "; run `memferry check`");
    }
    return result_;
  }

 private:
  static constexpr std::uint64_t seed = 1;

  OpenDevice open() const { return {options_.device, heap_->span()}; }
  /// The route on which the CPU's own copying counts.
  mf::Route cpu_route() const { return result_.device.direct_access ? mf::Route::direct : mf::Route::staged; }

  Sizes sizes_from(std::size_t smallest, std::size_t factor, std::size_t limit = never) const {
    Sizes sizes;
    for (std::size_t bytes = smallest; bytes <= std::min(limit, largest_); bytes *= factor) sizes.push_back(bytes);
    return sizes;
  }

  void choose(const char* name, const std::string& value, std::string evidence) {
    set(name, value);
    result_.settings.push_back({name, value, std::move(evidence)});
  }

  /// The seconds of an upload under each value of a setting.
  std::vector<sampling::Summary> uploads_under(const char* name, const Sizes& values, std::size_t bytes,
                                               mf::Route route) {
    progress_.show(std::string("tuning ") + name);
    std::vector<sampling::Sampler> rivals;
    rivals.reserve(values.size());
    for (const std::size_t value : values) {
      rivals.emplace_back([=, this] {
        set(name, value_of(value));
        return OpenDevice(options_.device, heap_->span().first(bytes)).upload(bytes, route)();
      });
    }
    return sampling::interleave(rivals, options_.samples);
  }

  /// The first of `values` that is as good as the best.
  void choose_among(const char* name, const Sizes& values, mf::Route route) {
    const auto times = uploads_under(name, values, largest_, route);
    const double best = std::ranges::min(times, {}, &sampling::Summary::median).median;
    const auto chosen = std::ranges::find_if(times, [=](const auto& time) { return time.median <= best * margin; });
    std::string evidence;
    for (std::size_t i = 0; i < values.size(); ++i) {
      evidence += (i == 0 ? "" : ", ") + value_of(values[i]) + ": " + rate_text(largest_, times[i].median);
    }
    choose(name, value_of(values[static_cast<std::size_t>(chosen - times.begin())]), evidence);
  }

  struct Crossover {
    std::size_t from = never;
    std::string evidence;
  };

  /// The size from which the second of two ways stays ahead. `times(size)` gives the seconds of both.
  template <class Times>
  static Crossover crossover(const Sizes& sizes, const std::string& what, Times times) {
    Crossover found{never, what};
    for (const std::size_t bytes : sizes) {
      const std::vector<sampling::Summary> both = times(bytes);
      const double gain = both[0].median / both[1].median;
      if (gain < 1 / margin) found.from = never;
      if (gain > margin && found.from == never) found.from = bytes;
      found.evidence += (bytes == sizes.front() ? ": " : ", ") + number_text(gain) + "x at " + value_of(bytes);
    }
    return found;
  }

  void tune_threads() {
    const std::size_t cpus = std::max(std::thread::hardware_concurrency(), 1U);
    Sizes counts = sizes_from(1, 2, std::min<std::size_t>(cpus, 32));
    if (cpus < 32 && counts.back() != cpus) counts.push_back(cpus);
    choose_among("MEMFERRY_THREADS", counts, cpu_route());
  }

  void tune_streaming() {
    if (!result_.device.direct_access) return;
    constexpr const char* name = "MEMFERRY_STREAMING_FROM";
    const Crossover found = crossover(sizes_from(mib, 2), "streaming over cached stores", [&](std::size_t bytes) {
      return uploads_under(name, {never, 0}, bytes, mf::Route::direct);
    });
    choose(name, value_of(found.from), found.evidence);
  }

  void tune_slots() {
    choose_among("MEMFERRY_SLOT_BYTES", {4 * mib, 2 * mib, mib, 8 * mib, 512 * kib}, mf::Route::staged);
  }

  void tune_routes() {
    using mf::Route;
    progress_.show("tuning the routes");
    const OpenDevice opened = open();
    opened.upload(largest_)();
    const Sizes sizes = sizes_from(kib, 4);
    const auto uploads = [&](Route first, Route second) {
      return [&opened, first, second, this](std::size_t bytes) {
        return sampling::interleave({opened.upload(bytes, first), opened.upload(bytes, second)}, options_.samples);
      };
    };
    if (result_.device.direct_access) {
      const Crossover found = crossover(sizes, "driver over direct", uploads(Route::direct, Route::driver));
      choose("MEMFERRY_DIRECT_UP_TO", value_of(found.from == never ? never : found.from / 4), found.evidence);
    }
    const Crossover up = crossover(sizes, "staged over driver", uploads(Route::driver, Route::staged));
    choose("MEMFERRY_STAGE_UPLOADS_FROM", value_of(up.from == sizes.front() ? 0 : up.from), up.evidence);
    const Crossover down = crossover(sizes, "staged over driver", [&](std::size_t bytes) {
      return sampling::interleave({opened.download(bytes, Route::driver), opened.download(bytes, Route::staged)},
                                  options_.samples);
    });
    choose("MEMFERRY_STAGE_DOWNLOADS_FROM", value_of(down.from == sizes.front() ? 0 : down.from), down.evidence);
  }

  void tune_packing() {
    constexpr std::size_t most_pieces = 1024;
    progress_.show("tuning when to pack");
    const OpenDevice opened = open();
    const auto pinned = opened.device.pin(opened.host);
    const Crossover found = crossover(sizes_from(256, 4, 256 * kib), "driver over packed", [&](std::size_t bytes) {
      std::vector<mf::Piece> pieces;
      for (std::size_t at = 0; pieces.size() < most_pieces && at + bytes <= largest_; at += 2 * bytes) {
        pieces.push_back({at, at, bytes});
      }
      const auto by = [&](mf::Route route) {
        return sampling::looped([&, route] {
          opened.stream.copy_pieces(pinned, opened.buffer, pieces, {route});
          opened.stream.sync();
        });
      };
      return sampling::interleave({by(mf::Route::packed), by(mf::Route::driver)}, options_.samples);
    });
    // Pieces of a megabyte are plain copies on any device.
    choose("MEMFERRY_PACK_BELOW", value_of(std::min(found.from, mib)), found.evidence);
  }

  const BenchOptions& options_;
  TuneResult result_;
  std::unique_ptr<PlainDriver> context_;
  std::size_t largest_ = 0;
  std::unique_ptr<HeapBytes> heap_;
  Progress progress_;
};

}  // namespace

TuneResult tune(const BenchOptions& options) { return Tuner(options).run(); }

}  // namespace cli
