// LLVM's OpenMP offload to the host's own processor, through the device memory routines of the specification.
#include "library_peer.hpp"

extern "C" {
int bench_openmp_device();
int omp_get_initial_device();
void* omp_target_alloc(std::size_t size, int device);
void omp_target_free(void* memory, int device);
int omp_target_memcpy(void* to, const void* from, std::size_t size, std::size_t to_offset, std::size_t from_offset,
                      int to_device, int from_device);
}

namespace bench {
namespace {

class TargetMemory final : public PeerBuffer {
 public:
  TargetMemory(int device, std::span<const std::byte> bytes)
      : device_(device), memory_(omp_target_alloc(bytes.size(), device)) {
    upload(bytes);
  }
  TargetMemory(const TargetMemory&) = delete;
  TargetMemory& operator=(const TargetMemory&) = delete;
  ~TargetMemory() override { omp_target_free(memory_, device_); }

  void upload(std::span<const std::byte> from) override {
    verify(omp_target_memcpy(memory_, from.data(), from.size(), 0, 0, device_, host_) == 0, "OpenMP uploads");
  }
  void download(std::span<std::byte> to) override {
    verify(omp_target_memcpy(to.data(), memory_, to.size(), 0, 0, host_, device_) == 0, "OpenMP downloads");
  }

 private:
  int device_;
  int host_ = omp_get_initial_device();
  void* memory_;
};

}  // namespace

LibraryPeer openmp_offload() {
  const int device = bench_openmp_device();
  verify(device >= 0, "OpenMP has a device to offload to");
  return {"OpenMP offload",
          [device](std::span<const std::byte> bytes) { return std::make_unique<TargetMemory>(device, bytes); }};
}

}  // namespace bench
