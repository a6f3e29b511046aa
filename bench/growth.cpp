// Each kind of work at ten times its size, to find cost that grows faster than the work.
#include <numeric>
#include <random>

#include "run.hpp"

namespace bench {
namespace {

/// Sets up `units` of work, and returns what does it once.
using Work = std::function<std::function<void()>(std::size_t units)>;

void at_ten_times(const Run& run, const std::string& name, std::size_t units, const Work& work) {
  const std::size_t base = run.scaled(units, 4);
  const auto each = [&](std::size_t count) -> sampling::Sampler {
    return [count, sample = sampling::looped(work(count))] { return sample() / static_cast<double>(count); };
  };
  const auto seconds = sampling::interleave({each(10 * base), each(base)}, run.scaled(5, 1));
  // The larger one may have left a cache that the smaller fits in. Work that is quadratic would show as 10.
  run.compare(name, {std::to_string(10 * base), seconds[0]}, {std::to_string(base), seconds[1]}, cost_within(3));
}

/// Uploads a view of random memory, and has checked that it comes back.
std::function<void()> upload_of(const mf::Stream& stream, const mf::Layout& view) {
  const auto host = std::make_shared<std::vector<std::byte>>(random_bytes(view.storage_bytes(), 1));
  const mf::Tensor target = stream.allocate(mf::Layout::dense(view.dtype(), view.shape()));
  auto upload = [=] {
    stream.copy(mf::HostTensor(*host, view), target);
    stream.sync();
  };
  upload();
  std::vector<std::byte> back(host->size());
  stream.copy(target, mf::HostTensor(back, view));
  verify(view.size_bytes() != back.size() || back == *host, "the elements come back");
  return upload;
}

std::function<void()> scatter_of(const mf::Stream& stream, std::size_t count, std::size_t pitch) {
  constexpr std::size_t size = 256;
  const auto host = std::make_shared<std::vector<std::byte>>(random_bytes(count * size, 2));
  const auto buffer = stream.allocate<std::byte>(count * pitch);
  std::vector<mf::Piece> pieces(count);
  for (std::size_t i = 0; i < count; ++i) pieces[i] = {i * size, i * pitch, size};
  std::shuffle(pieces.begin(), pieces.end(), std::mt19937(1));
  return [=] {
    verify(stream.copy_pieces(*host, buffer, pieces).bytes == host->size(), "every piece is copied");
    stream.sync();
  };
}

}  // namespace

void growth_group(Run& run) {
  const mf::Device device = mf::Device::open(run.device());
  const mf::Stream stream = device.stream();
  run.begin("The cost of one unit of work, among ten times as many", device);
  using mf::Layout;
  constexpr mf::DType byte = mf::dtype::uint8;
  at_ten_times(run, "upload, a MiB", 100,
               [&](std::size_t n) { return upload_of(stream, Layout::dense(byte, {n, mib})); });
  at_ten_times(run, "transposed, a row of 16 KiB", 4096, [&](std::size_t n) {
    return upload_of(stream, Layout::dense(mf::dtype::float32, {n, 4096}).transpose());
  });
  at_ten_times(run, "RGB to planar, a row", 1080,
               [&](std::size_t n) { return upload_of(stream, Layout::dense(byte, {n, 1920, 3}).permute({2, 0, 1})); });
  at_ten_times(run, "a pitched row of 4 B", 1'000'000,
               [&](std::size_t n) { return upload_of(stream, Layout::pitched(byte, {n, 4}, 8)); });
  at_ten_times(run, "a piece of 256 B", 10'000, [&](std::size_t n) { return scatter_of(stream, n, 320); });
  at_ten_times(run, "the same, unaligned", 10'000, [&](std::size_t n) { return scatter_of(stream, n, 999); });
  at_ten_times(run, "pinned allocation, a MiB", 100, [&](std::size_t n) {
    return [&device, n] {
      static_cast<void>(device.allocate<std::byte>(n * mib, mf::Memory::pinned));
      device.trim();
    };
  });
  at_ten_times(run, "a pin and its drop", 1000, [&](std::size_t n) {
    return [&device, n, host = std::make_shared<std::vector<std::byte>>(n * 256)] {
      std::vector<mf::Buffer<std::byte>> pins(n);
      for (std::size_t i = 0; i < n; ++i) pins[i] = device.pin(std::span(*host).subspan(i * 256, 128));
    };
  });
  at_ten_times(run, "allocate, copy and drop, queued", 1000, [&](std::size_t n) {
    const auto source = device.allocate<std::byte>(4 * kib);
    stream.fill(source, {});
    return [=] {
      for (std::size_t i = 0; i < n; ++i) stream.copy(source, stream.allocate<std::byte>(4 * kib), {mf::Route::driver});
      stream.sync();
    };
  });
}

}  // namespace bench
