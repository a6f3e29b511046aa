// memferry inside an OpenCL application: the context and the queue are the application's, and CLBlast multiplies two
// matrices that are slices of one memferry Buffer.
#include <memferry/interop/opencl.hpp>
// After the header that chooses an OpenCL version.
#include <clblast.h>

#include <iostream>
#include <numeric>

namespace mf = memferry;

namespace {

constexpr std::size_t n = 8;
constexpr std::size_t cells = n * n;

/// a times b, with all three stored by rows.
std::vector<float> multiply(cl_context context, cl_command_queue queue, std::span<const float> a,
                            std::span<const float> b) {
  const mf::Device device = mf::opencl::adopt_context(context);
  const mf::Stream stream = mf::opencl::adopt_queue(device, queue);

  const auto all = device.allocate<float>(3 * cells);
  const auto device_a = all.first(cells);
  const auto device_b = all.slice(cells, cells);
  const auto device_c = all.last(cells);
  stream.copy(a, device_a);
  stream.copy(b, device_b);
  stream.fill(device_c, 0);

  const auto [a_buffer, a_offset] = mf::opencl::place(stream, device_a);
  const auto [b_buffer, b_offset] = mf::opencl::place(stream, device_b);
  const auto [c_buffer, c_offset] = mf::opencl::place(stream, device_c);
  const clblast::StatusCode status =
      clblast::Gemm(clblast::Layout::kRowMajor, clblast::Transpose::kNo, clblast::Transpose::kNo, n, n, n, 1.0F,
                    a_buffer, a_offset, n, b_buffer, b_offset, n, 0.0F, c_buffer, c_offset, n, &queue);
  if (status != clblast::StatusCode::kSuccess) {
    throw std::runtime_error("CLBlast failed with status " + std::to_string(static_cast<int>(status)));
  }

  std::vector<float> c(cells);
  stream.copy(device_c, c);  // in the same queue, so after the GEMM
  stream.detach();           // memferry never touches the queue again
  return c;
}

}  // namespace

int main() try {
  cl_device_id id = mf::opencl::device_id(mf::Device::open("opencl"));  // or however your application finds it
  cl_context context = clCreateContext(nullptr, 1, &id, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(context, id, 0, nullptr);

  std::vector<float> a(cells);
  std::vector<float> b(cells);
  std::iota(a.begin(), a.end(), 1.0F);
  std::iota(b.begin(), b.end(), -20.0F);
  const std::vector<float> c = multiply(context, queue, a, b);

  clblast::ClearCache();
  clReleaseCommandQueue(queue);
  clReleaseContext(context);

  std::size_t wrong = 0;
  for (std::size_t cell = 0; cell < cells; ++cell) {
    float expected = 0;
    for (std::size_t k = 0; k < n; ++k) expected += a[cell / n * n + k] * b[k * n + cell % n];
    wrong += c[cell] != expected;
  }
  std::cout << "GEMM: " << wrong << " of " << cells << " wrong\n";
  return wrong == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
