// The rival in `memferry bench`: what a careful programmer writes with the driver alone, on the same device.
#pragma once

#include <memferry/device.hpp>
#include <memory>

#include "bytes.hpp"
#include "device_traits.hpp"

namespace cli {

/// Device memory. Both copies are of the whole buffer, and return when the data has arrived.
class PlainBuffer {
 public:
  virtual ~PlainBuffer() = default;
  virtual void upload(ConstBytes from) = 0;
  virtual void download(Bytes to) = 0;
};

/// What it allocates must go before it does. Failures throw.
class PlainDriver {
 public:
  virtual ~PlainDriver() = default;
  virtual std::unique_ptr<PlainBuffer> allocate(std::size_t bytes) = 0;
  /// Host memory, pinned in the way that the driver recommends.
  virtual std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) = 0;
  /// The calls, for the report.
  virtual const char* upload_calls() const = 0;
  virtual const char* download_calls() const = 0;
};

std::unique_ptr<PlainDriver> plain_driver_for(const mf::Device& device);

std::unique_ptr<PlainDriver> plain_opencl(const mf::Device& device);
std::unique_ptr<PlainDriver> plain_gpu(const mf::Device& device);

/// A function of a driver, which memferry has opened, by a part of its library's name. Throws if either is missing.
void* driver_function(const char* library, const char* name);

}  // namespace cli
