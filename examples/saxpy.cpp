// y = a * x + y on any device. The kernel is given in three forms, and each device takes its own.
#include <iostream>
#include <memferry/memferry.hpp>
#include <numeric>

namespace mf = memferry;

namespace {

constexpr const char* saxpy_opencl = R"(
__kernel void saxpy(uint n, float a, __global const float* x, __global float* y) {
  const size_t i = get_global_id(0);
  if (i < n) y[i] += a * x[i];
})";

constexpr const char* saxpy_hip = R"(
extern "C" __global__ void saxpy(unsigned n, float a, const float* x, float* y) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
})";

// For CUDA: `nvcc -ptx` writes such text for the source above.
constexpr const char* saxpy_ptx = R"(
.version 7.0
.target sm_50
.address_size 64
.visible .entry saxpy(.param .u32 n, .param .f32 a, .param .u64 x, .param .u64 y) {
  .reg .pred %outside;
  .reg .u32 %n, %i, %group, %width;
  .reg .u64 %x, %y;
  .reg .f32 %a, %xi, %yi;
  ld.param.u32 %n, [n];  ld.param.f32 %a, [a];  ld.param.u64 %x, [x];  ld.param.u64 %y, [y];
  mov.u32 %group, %ctaid.x;  mov.u32 %width, %ntid.x;  mov.u32 %i, %tid.x;
  mad.lo.u32 %i, %group, %width, %i;
  setp.ge.u32 %outside, %i, %n;
  @%outside ret;
  mad.wide.u32 %x, %i, 4, %x;  ld.f32 %xi, [%x];
  mad.wide.u32 %y, %i, 4, %y;  ld.f32 %yi, [%y];
  fma.rn.f32 %yi, %a, %xi, %yi;
  st.f32 [%y], %yi;
  ret;
})";

void saxpy_on_host(const mf::Grid&, std::uint32_t n, float a, std::span<const float> x, std::span<float> y) {
  for (std::uint32_t i = 0; i < n; ++i) y[i] += a * x[i];
}

}  // namespace

int main() try {
  const mf::Kernel saxpy(
      {.name = "saxpy", .opencl = saxpy_opencl, .cuda = saxpy_ptx, .hip = saxpy_hip, .host = saxpy_on_host});
  const mf::Device device = mf::Device::open();
  const mf::Stream stream = device.stream();

  constexpr std::uint32_t n = 1000;
  std::vector<float> x(n);
  std::vector<float> y(n, 1.0F);
  std::iota(x.begin(), x.end(), 0.0F);

  const auto device_x = device.allocate<float>(n);
  const auto device_y = device.allocate<float>(n);
  stream.copy(x, device_x);
  stream.copy(y, device_y);
  stream.launch(saxpy, n, n, 2.0F, device_x, device_y);  // the grid, then the kernel's arguments
  stream.copy(device_y, y);

  std::size_t wrong = 0;
  for (std::size_t i = 0; i < n; ++i) wrong += y[i] != 2 * x[i] + 1;
  std::cout << "saxpy on " << device.info().name << ": " << wrong << " of " << n << " wrong\n";
  return wrong == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
