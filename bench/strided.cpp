// Strided uploads, beside a contiguous memcpy of as many bytes, the driver's Rect call and packing by hand.
#include <cstring>

#include "run.hpp"

#ifdef BENCH_WITH_OPENCL
#include "plain_opencl.hpp"
#endif

namespace bench {
namespace {

/// A view of random host memory, and a dense tensor for it on the device.
struct Upload {
  Upload(const mf::Device& device, const mf::Layout& view)
      : stream(device.stream()),
        host(random_bytes(view.storage_bytes(), 1)),
        source(host, view),
        target(device.allocate(mf::Layout::dense(view.dtype(), view.shape()))) {}

  sampling::Sampler sampler() const {
    return sampling::looped([this] {
      stream.copy(source, target);
      stream.sync();
    });
  }

  /// The elements in their dense order, one at a time.
  std::vector<std::byte> expected() const {
    const mf::Layout& view = source.layout();
    const mf::Shape shape = view.shape();
    const std::vector strides = view.strides();
    const std::size_t size = view.dtype().size_bits() / 8;
    std::vector<std::byte> dense(view.size_bytes());
    for (std::size_t element = 0; element * size < dense.size(); ++element) {
      std::size_t at = view.offset();
      for (std::size_t axis = shape.size(), rest = element; axis-- > 0; rest /= shape[axis]) {
        at += rest % shape[axis] * static_cast<std::size_t>(strides[axis]);
      }
      std::memcpy(&dense[element * size], &host[at], size);
    }
    return dense;
  }

  void check() const {
    std::vector<std::byte> back(source.layout().size_bytes());
    stream.copy(target, back);
    verify(back == expected(), "every element is in its place");
  }

  mf::Stream stream;
  std::vector<std::byte> host;
  mf::HostTensor<std::byte> source;
  mf::Tensor target;
};

void beside_memcpy(const Run& run, const mf::Device& device, const std::string& work, const mf::Layout& view,
                   double target) {
  const Upload upload(device, view);
  std::vector<std::byte> copy(upload.host.size());
  const auto contiguous = [&] {
    std::memcpy(copy.data(), upload.host.data(), copy.size());
    asm volatile("" ::: "memory");  // or the compiler might keep only the last of a loop of them
  };
  const auto seconds = sampling::interleave({upload.sampler(), sampling::looped(contiguous)}, run.rounds());
  upload.check();
  verify(copy == upload.host, "memcpy copies");
  run.compare(work, {"memferry", seconds[0]}, {"memcpy, one thread", seconds[1]}, speedup_of(target));
}

#ifdef BENCH_WITH_OPENCL
/// The width is a constant, as it is in a program that packs by hand.
template <std::size_t width>
void beside_rect(const Run& run, const mf::Device& device, std::size_t rows) {
  constexpr std::size_t pitch = width + std::min<std::size_t>(width, 64);
  const Upload upload(device, mf::Layout::pitched({MFY_DTYPE_UINT, 8, width}, {rows}, pitch));
  const PlainQueue plain(device);
  std::vector<std::byte> packed(rows * width);
  const std::array theirs{plain.buffer_of(packed), plain.buffer_of(packed)};
  const auto rect = [&] {
    const std::array<std::size_t, 3> origin{};
    const std::array<std::size_t, 3> region{width, rows, 1};
    check(clEnqueueWriteBufferRect(plain.get(), theirs[0].get(), CL_FALSE, origin.data(), origin.data(), region.data(),
                                   width, 0, pitch, 0, upload.host.data(), 0, nullptr, nullptr));
    plain.finish();
  };
  const auto by_hand = [&, from = upload.host.data(), to = packed.data(), rows] {
    std::byte* __restrict const target = to;
    const std::byte* __restrict const origin = from;
    for (std::size_t row = 0, count = rows; row < count; ++row)
      std::memcpy(target + row * width, origin + row * pitch, width);
    plain.write(packed, theirs[1].get());
    plain.finish();
  };
  const auto seconds =
      sampling::interleave({upload.sampler(), sampling::looped(rect), sampling::looped(by_hand)}, run.rounds());
  upload.check();
  for (const auto& buffer : theirs) {
    plain.read(buffer.get(), packed);
    plain.finish();
    verify(packed == upload.expected(), "the plain calls copy every row");
  }
  const std::string work = std::to_string(rows) + " rows of " + size_name(width);
  run.compare(work, {"memferry", seconds[0]}, {"the Rect call", seconds[1]}, speedup_of(1));
  run.compare(work, {"memferry", seconds[0]}, {"packing by hand", seconds[2]}, speedup_of(1));
}
#endif

}  // namespace

void strided_group(Run& run) {
  const mf::Device device = mf::Device::open(run.device());
  run.begin("Strided uploads", device);
  const std::size_t side = run.scaled(4096, 64);
  beside_memcpy(run, device, "transposed float matrix", mf::Layout::dense(mf::dtype::float32, {side, 4096}).transpose(),
                1.1);
  // These fit the second-level cache and the third, where memcpy is at its best.
  for (const std::size_t cached : {std::size_t{256}, run.scaled(1024, 32)}) {
    beside_memcpy(run, device, "transposed " + std::to_string(cached) + " x " + std::to_string(cached) + " floats",
                  mf::Layout::dense(mf::dtype::float32, {cached, cached}).transpose(), 1);
  }
  beside_memcpy(run, device, "1080p RGB to planar",
                mf::Layout::dense(mf::dtype::uint8, {run.scaled(1080, 4), 1920, 3}).permute({2, 0, 1}), 1.3);
#ifdef BENCH_WITH_OPENCL
  if (device.info().backend != mf::Backend::opencl) return;
  beside_rect<4>(run, device, run.scaled(1'000'000, 100));
  beside_rect<24>(run, device, run.scaled(500'000, 100));
  beside_rect<256>(run, device, run.scaled(100'000, 100));
  beside_rect<4 * kib>(run, device, run.scaled(10'000, 10));
  beside_rect<32 * kib>(run, device, run.scaled(100, 3));
#endif
}

}  // namespace bench
