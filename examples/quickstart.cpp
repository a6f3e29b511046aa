#include <iostream>
#include <memferry/memferry.hpp>

int main() {
  auto device = memferry::Device::open();  // CUDA, else OpenCL, else the CPU
  auto stream = device.stream();
  std::vector<float> x(1 << 24, 1.5F), y(4);
  auto buffer = device.allocate<float>(x.size());
  auto moved = stream.copy(x, buffer);  // x may be changed or freed as soon as this returns
  stream.copy(buffer.last(4), y);
  std::cout << moved.bytes << " bytes, " << moved.route << ": " << moved.reason << '\n';
  return y[3] == 1.5F ? 0 : 1;
}
