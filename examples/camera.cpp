// Turns pitched RGB frames grey. Frames and result stay in the caller's memory, with no copy where the device shares
// it.
#include <iostream>
#include <memferry/memferry.hpp>

namespace mf = memferry;

namespace {

using Pixels = std::vector<std::uint8_t, mf::ImportAllocator<std::uint8_t>>;

constexpr const char* grey_opencl = R"(
__kernel void grey(uint width, uint height, uint pitch, __global const uchar* rgb, __global uchar* out) {
  const uint x = get_global_id(0), y = get_global_id(1);
  __global const uchar* pixel = rgb + y * pitch + 3 * x;
  if (x < width && y < height) out[y * width + x] = (pixel[0] + 2 * pixel[1] + pixel[2]) / 4;
})";

constexpr const char* grey_hip = R"(
extern "C" __global__ void grey(unsigned width, unsigned height, unsigned pitch, const unsigned char* rgb,
                                unsigned char* out) {
  const unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  const unsigned char* pixel = rgb + y * pitch + 3 * x;
  if (x < width && y < height) out[y * width + x] = (pixel[0] + 2 * pixel[1] + pixel[2]) / 4;
})";

constexpr const char* grey_ptx = R"(
.version 7.0
.target sm_50
.address_size 64
.visible .entry grey(.param .u32 width, .param .u32 height, .param .u32 pitch, .param .u64 rgb, .param .u64 out) {
  .reg .pred %outside;
  .reg .u32 %width, %height, %pitch, %x, %y, %group, %size, %r, %g, %b;
  .reg .u64 %rgb, %out;
  ld.param.u32 %width, [width];  ld.param.u32 %height, [height];  ld.param.u32 %pitch, [pitch];
  ld.param.u64 %rgb, [rgb];  ld.param.u64 %out, [out];
  mov.u32 %group, %ctaid.x;  mov.u32 %size, %ntid.x;  mov.u32 %x, %tid.x;  mad.lo.u32 %x, %group, %size, %x;
  mov.u32 %group, %ctaid.y;  mov.u32 %size, %ntid.y;  mov.u32 %y, %tid.y;  mad.lo.u32 %y, %group, %size, %y;
  setp.ge.u32 %outside, %x, %width;  setp.ge.or.u32 %outside, %y, %height, %outside;
  @%outside ret;
  mad.wide.u32 %rgb, %y, %pitch, %rgb;  mad.wide.u32 %rgb, %x, 3, %rgb;
  ld.u8 %r, [%rgb];  ld.u8 %g, [%rgb+1];  ld.u8 %b, [%rgb+2];
  mad.lo.u32 %r, %g, 2, %r;  add.u32 %r, %r, %b;  shr.u32 %r, %r, 2;
  mad.wide.u32 %out, %y, %width, %out;  mad.wide.u32 %out, %x, 1, %out;
  st.u8 [%out], %r;
  ret;
})";

void grey_on_host(const mf::Grid&, std::uint32_t width, std::uint32_t height, std::uint32_t pitch,
                  std::span<const std::uint8_t> rgb, std::span<std::uint8_t> out) {
  for (std::size_t i = 0; i < std::size_t{width} * height; ++i) {
    const auto pixel = rgb.subspan(i / width * pitch + i % width * 3, 3);
    out[i] = static_cast<std::uint8_t>((pixel[0] + 2 * pixel[1] + pixel[2]) / 4);
  }
}

}  // namespace

int main() {
  const mf::Kernel grey(
      {.name = "grey", .opencl = grey_opencl, .cuda = grey_ptx, .hip = grey_hip, .host = grey_on_host});
  const mf::Device device = mf::Device::open();
  const mf::Stream stream = device.stream();

  constexpr std::uint32_t width = 80;
  constexpr std::uint32_t height = 60;
  constexpr std::uint32_t pitch = 256;
  const mf::ImportOptions prefer{.sharing = mf::Sharing::prefer};
  std::vector<Pixels> frames(2, Pixels(height * pitch, device));
  Pixels result(height * width, device);
  // While these live, binding a frame costs no driver allocation.
  const std::array imports{device.import_host(frames[0], prefer), device.import_host(frames[1], prefer)};

  const mf::Tensor input(mf::Layout::pitched(mf::dtype::uint8, {height, width, 3}, pitch));
  const mf::Tensor output(mf::Layout::dense(mf::dtype::uint8, {height, width}));
  stream.bind(output, result, prefer);

  bool right = true;
  for (std::uint8_t shade = 10; shade < 14; ++shade) {
    Pixels& frame = frames[shade % 2];
    std::ranges::fill(frame, shade);  // the camera's part
    stream.bind(input, frame, prefer);
    stream.launch(grey, {width, height}, width, height, pitch, input.buffer<const std::uint8_t>(),
                  output.buffer<std::uint8_t>());
    stream.fetch(output);
    stream.sync();
    right = right && std::ranges::count(result, shade) == std::ssize(result);
  }

  std::size_t copied = 0;
  for (const mf::RouteStats& route : device.stats().routes) copied += route.bytes;
  std::cout << "4 frames on " << device.info().name << ", " << copied << " bytes copied\n";
  return right && (copied == 0) == input.zero_copy() ? 0 : 1;
}
