// memferry inside a CUDA application: the stream, the result and the <<<...>>> launch are the application's, and the
// input and the copies are memferry's.
#include <iostream>
#include <memferry/interop/cuda.hpp>
#include <numeric>

namespace mf = memferry;

namespace {

constexpr int skipped = 77;  // the exit status that tells CTest so

__global__ void twice(unsigned n, const float* x, float* y) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

}  // namespace

int main() try {
  if (const auto why = mf::why_absent(mf::Backend::cuda)) {
    std::cerr << *why << '\n';
    return skipped;
  }
  const mf::Device device = mf::Device::open("cuda");
  check(cudaSetDevice(mf::cuda::device_id(device)));

  constexpr unsigned n = 1000;
  cudaStream_t own_stream = nullptr;
  float* own_y = nullptr;
  check(cudaStreamCreate(&own_stream));
  check(cudaMalloc(&own_y, n * sizeof(float)));

  // With an owner, memferry frees the memory once the Buffer is dropped and its queued work is done.
  const auto device_y = mf::cuda::adopt_buffer(device, own_y, n, std::shared_ptr<float>(own_y, cudaFree));
  const auto device_x = device.allocate<float>(n);
  const mf::Stream stream = mf::cuda::adopt_stream(device, own_stream);

  std::vector<float> x(n);
  std::vector<float> y(n);
  std::iota(x.begin(), x.end(), 0.0F);
  stream.copy(x, device_x);
  twice<<<(n + 255) / 256, 256, 0, own_stream>>>(n, mf::cuda::pointer(stream, device_x), own_y);
  check(cudaGetLastError());
  stream.copy(device_y, y);  // in the same stream, so after the kernel

  stream.detach();
  check(cudaStreamDestroy(own_stream));

  std::size_t wrong = 0;
  for (unsigned i = 0; i < n; ++i) wrong += y[i] != 2 * x[i];
  std::cout << "twice on " << device.info().model << ": " << wrong << " of " << n << " wrong\n";
  return wrong == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
