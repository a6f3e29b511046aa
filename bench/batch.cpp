// Scattered pieces in one call, beside a loop of the driver's non-blocking copies or CUDA's batch call.
#include <numeric>
#include <random>

#include "run.hpp"

#ifdef BENCH_WITH_OPENCL
#include "plain_opencl.hpp"
#endif

namespace bench {
namespace {

/// Dense on the host. On the device they lie shuffled, with a gap after each.
struct Scattered {
  Scattered(const mf::Device& device, std::size_t count, std::size_t size)
      : stream(device.stream()),
        host(random_bytes(count * size, size)),
        back(host.size()),
        buffer(device.allocate<std::byte>(count * (size + 64))) {
    std::vector<std::size_t> places(count);
    std::iota(places.begin(), places.end(), 0);
    std::shuffle(places.begin(), places.end(), std::mt19937(1));
    for (std::size_t i = 0; i < count; ++i) {
      up.push_back({i * size, places[i] * (size + 64), size});
      down.push_back({up.back().destination, i * size, size});
    }
    name = std::to_string(count) + " x " + size_name(size);
  }

  template <class Source>
  sampling::Sampler upload(const Source& source, mf::Route route) {
    return sampling::looped([&, route] {
      stream.copy_pieces(source, buffer, up, {route});
      stream.sync();
    });
  }
  sampling::Sampler download(mf::Route route) {
    return sampling::looped([this, route] { stream.copy_pieces(buffer, back, down, {route}); });
  }

  template <class Source>
  void check(const Source& source, mf::Route route) {
    stream.fill(buffer, {});
    std::ranges::fill(back, std::byte{});
    stream.copy_pieces(source, buffer, up, {route});
    stream.copy_pieces(buffer, back, down, {route});
    verify(back == host, "every piece comes back");
  }

  mf::Stream stream;
  std::vector<std::byte> host, back;
  mf::Buffer<std::byte> buffer;
  std::vector<mf::Piece> up, down;
  std::string name;
};

#ifdef BENCH_WITH_OPENCL
void beside_opencl(const Run& run, const mf::Device& device, std::size_t size) {
  Scattered work(device, run.scaled(10'000, 20), size);
  const PlainQueue plain(device);
  const auto theirs = plain.buffer_of(std::vector<std::byte>(work.buffer.size()));
  const auto writes = [&] {
    for (const mf::Piece& piece : work.up)
      plain.write(std::span(work.host).subspan(piece.source, size), theirs.get(), piece.destination);
    plain.finish();
  };
  const auto reads = [&] {
    for (const mf::Piece& piece : work.down)
      plain.read(theirs.get(), std::span(work.back).subspan(piece.destination, size), piece.source);
    plain.finish();
  };
  const bool is_headline = size == 256;
  std::vector<sampling::Sampler> sides{work.upload(work.host, {}), sampling::looped(writes), work.download({}),
                                       sampling::looped(reads)};
  if (is_headline) sides.push_back(work.upload(work.host, mf::Route::packed));
  const auto seconds = sampling::interleave(sides, run.scaled(is_headline ? 21 : 5, 1));
  for (const mf::Route route : {mf::Route::none, mf::Route::packed}) work.check(work.host, route);
  std::ranges::fill(work.back, std::byte{});
  reads();
  verify(work.back == work.host, "every piece comes back from the plain calls");

  run.compare(work.name + ", upload", {"memferry", seconds[0]}, {"a loop of writes", seconds[1]},
              speedup_of(is_headline ? 30 : 1));
  if (is_headline)
    run.compare(work.name + ", packed forced", {"memferry", seconds[4]}, {"a loop of writes", seconds[1]},
                speedup_of(20));
  run.compare(work.name + ", download", {"memferry", seconds[2]}, {"a loop of reads", seconds[3]}, speedup_of(1));
}
#endif

/// From pinned memory, the `driver` route is one cuMemcpyBatchAsync where the driver has that.
void beside_the_driver(const Run& run, const mf::Device& device) {
  Scattered work(device, run.scaled(10'000, 20), 4 * kib);
  const auto pinned = device.pin(work.host);
  const auto seconds =
      sampling::interleave({work.upload(pinned, {}), work.upload(pinned, mf::Route::driver)}, run.rounds());
  for (const mf::Route route : {mf::Route::none, mf::Route::driver}) work.check(pinned, route);
  run.compare(work.name + ", pinned", {"memferry", seconds[0]}, {"the driver route", seconds[1]},
              speedup_of(device.info().backend == mf::Backend::cuda ? 5 : 0));
}

}  // namespace

void batch_group(Run& run) {
  const mf::Device device = mf::Device::open(run.device());
  run.begin("Batches of scattered pieces", device);
#ifdef BENCH_WITH_OPENCL
  if (device.info().backend == mf::Backend::opencl) {
    for (const std::size_t size : {64UL, 256UL, 4 * kib, 64 * kib}) beside_opencl(run, device, size);
    return;
  }
#endif
  beside_the_driver(run, device);
}

}  // namespace bench
