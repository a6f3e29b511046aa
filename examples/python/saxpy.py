"""y = a * x + y on any device. The kernel is given in three forms, and each device takes its own."""

import numpy as np
from numpy.typing import NDArray

import memferry as mf

OPENCL = """
__kernel void saxpy(uint n, float a, __global const float* x, __global float* y) {
  const size_t i = get_global_id(0);
  if (i < n) y[i] += a * x[i];
}"""

HIP = """
extern "C" __global__ void saxpy(unsigned n, float a, const float* x, float* y) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}"""

# For CUDA: `nvcc -ptx` writes such text for the source above.
PTX = """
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
}"""


def on_host(grid: object, n: int, a: float, x: NDArray[np.float32], y: NDArray[np.float32]) -> None:
    y[:n] += a * x[:n]


device = mf.Device()
stream = device.stream()
n = 1000
x = device.upload(np.arange(n, dtype=np.float32))
y = device.upload(np.ones(n, np.float32))

saxpy = mf.Kernel("saxpy", opencl=OPENCL, cuda=PTX, hip=HIP, host=on_host)
stream.launch(saxpy, n, np.uint32(n), np.float32(2), x.as_read_only(), y)  # the grid, then the arguments

assert np.array_equal(y.numpy(), 2 * np.arange(n) + 1)
print("saxpy is right on", device.name)
