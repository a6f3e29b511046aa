// Boost.Compute's vector and copy, on the device and in the context that memferry uses.
#include <memferry/interop/opencl.hpp>
// The line above settles OpenCL's version for the ones below.
#include <boost/compute/algorithm/copy.hpp>
#include <boost/compute/container/vector.hpp>

#include "library_peer.hpp"

namespace bench {
namespace {

namespace compute = boost::compute;

const cl_uchar* first_of(std::span<const std::byte> bytes) { return reinterpret_cast<const cl_uchar*>(bytes.data()); }

class Vector final : public PeerBuffer {
 public:
  Vector(const compute::command_queue& queue, std::span<const std::byte> bytes)
      : queue_(queue), vector_(first_of(bytes), first_of(bytes) + bytes.size(), queue_) {}

  void upload(std::span<const std::byte> from) override {
    compute::copy(first_of(from), first_of(from) + from.size(), vector_.begin(), queue_);
  }
  void download(std::span<std::byte> to) override {
    compute::copy(vector_.begin(), vector_.end(), reinterpret_cast<cl_uchar*>(to.data()), queue_);
  }

 private:
  compute::command_queue queue_;
  compute::vector<cl_uchar> vector_;
};

}  // namespace

LibraryPeer boost_compute(const mf::Device& device) {
  const compute::command_queue queue(compute::context(mf::opencl::context(device)),
                                     compute::device(mf::opencl::device_id(device)));
  return {"Boost.Compute",
          [queue](std::span<const std::byte> bytes) { return std::make_unique<Vector>(queue, bytes); }};
}

}  // namespace bench
