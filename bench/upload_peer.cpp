// What Device.upload does for a small array, written in C++, for upload.py to load and time beside it.
#include <chrono>
#include <memferry/memferry.hpp>

/// The seconds that one of `calls` uploads takes, or -1 if one fails or arrives wrong.
extern "C" double seconds_per_upload(const char* name, const float* data, std::size_t count, std::size_t calls) try {
  const memferry::Stream stream = memferry::Device::open(name).stream();
  const std::span source(data, count);
  memferry::Buffer<float> buffer;
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t call = 0; call < calls; ++call) {
    buffer = stream.allocate<float>(count);
    stream.copy(source, buffer);
    stream.sync();
  }
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
  std::vector<float> back(count);
  stream.copy(buffer, back);
  return std::ranges::equal(back, source) ? spent.count() / static_cast<double>(calls) : -1;
} catch (const std::exception&) {
  return -1;
}
