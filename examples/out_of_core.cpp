// Squares an array that is eight times as large as the device's memory cap. Chunks pass through three streams, so one
// is uploaded while the one before it is computed and the one before that is downloaded.
#include <iostream>
#include <memferry/memferry.hpp>
#include <numeric>

namespace mf = memferry;
using Number = std::uint32_t;

namespace {

constexpr const char* square_opencl = R"(
__kernel void square(uint n, __global uint* x) {
  const size_t i = get_global_id(0);
  if (i < n) x[i] *= x[i];
})";

constexpr const char* square_hip = R"(
extern "C" __global__ void square(unsigned n, unsigned* x) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= x[i];
})";

constexpr const char* square_ptx = R"(
.version 7.0
.target sm_50
.address_size 64
.visible .entry square(.param .u32 n, .param .u64 x) {
  .reg .pred %outside;
  .reg .u32 %n, %i, %group, %width, %xi;
  .reg .u64 %x;
  ld.param.u32 %n, [n];  ld.param.u64 %x, [x];
  mov.u32 %group, %ctaid.x;  mov.u32 %width, %ntid.x;  mov.u32 %i, %tid.x;
  mad.lo.u32 %i, %group, %width, %i;
  setp.ge.u32 %outside, %i, %n;
  @%outside ret;
  mad.wide.u32 %x, %i, 4, %x;  ld.u32 %xi, [%x];
  mul.lo.u32 %xi, %xi, %xi;
  st.u32 [%x], %xi;
  ret;
})";

void square_on_host(const mf::Grid&, std::uint32_t n, std::span<Number> x) {
  for (Number& element : x.first(n)) element *= element;
}

// Small, so that even an interpreted device is done at once. On a GPU, take chunks of some megabytes.
constexpr std::uint32_t chunk = 2048;
constexpr std::size_t cap_bytes = 4 * chunk * sizeof(Number);
constexpr std::size_t total = 8 * cap_bytes / sizeof(Number);

struct Slot {
  mf::Buffer<Number> memory;
  mf::Event emptied{};
};

}  // namespace

int main() try {
  const mf::Kernel square(
      {.name = "square", .opencl = square_opencl, .cuda = square_ptx, .hip = square_hip, .host = square_on_host});
  const mf::Device device = mf::Device::open();
  device.set_limits({.device_bytes = cap_bytes});

  std::vector<Number> numbers(total);
  std::iota(numbers.begin(), numbers.end(), 0U);
  const mf::Buffer<Number> array = device.pin(numbers);  // a copy between Buffers does not wait

  const mf::Stream upload = device.stream();
  const mf::Stream compute = device.stream();
  const mf::Stream download = device.stream();
  std::array<Slot, 3> slots;
  for (Slot& slot : slots) slot.memory = device.allocate<Number>(chunk);

  for (std::size_t i = 0; i < total / chunk; ++i) {
    const mf::Buffer<Number> part = array.slice(i * chunk, chunk);
    Slot& slot = slots[i % slots.size()];

    if (slot.emptied) upload.wait(slot.emptied);
    upload.copy(part, slot.memory);

    compute.wait(upload.record());
    compute.launch(square, chunk, chunk, slot.memory);

    download.wait(compute.record());
    download.copy(slot.memory, part);
    slot.emptied = download.record();
  }
  download.sync();

  std::size_t wrong = 0;
  for (Number i = 0; i < total; ++i) wrong += numbers[i] != i * i;
  const std::size_t peak = device.stats().device.peak_reserved;
  std::cout << array.size_bytes() << " bytes went through " << peak << " bytes of " << device.info().name << ": "
            << wrong << " wrong\n";
  return wrong == 0 && peak <= cap_bytes ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
