// Uploads and downloads, beside Boost.Compute on OpenCL and beside LLVM's OpenMP offload on the host.
#include "library_peer.hpp"

namespace bench {
namespace {

[[maybe_unused]] void compare_with(Run& run, const mf::Device& device, const LibraryPeer& peer) {
  run.begin("Copies, beside " + peer.name, device);
  const mf::Stream stream = device.stream();
  const Target no_slower = speedup_of(1);
  const std::size_t largest = run.scaled(512 * mib, 2 * mib);
  for (const std::size_t bytes : {4 * kib, mib, largest}) {
    const std::vector<std::byte> host = random_bytes(bytes, bytes);
    std::vector<std::byte> ours_back(bytes);
    std::vector<std::byte> theirs_back(bytes);
    const auto upload_to = [&](const mf::Buffer<std::byte>& buffer) {
      stream.copy(host, buffer);
      stream.sync();
    };
    const auto ours = device.allocate<std::byte>(bytes);
    const std::unique_ptr<PeerBuffer> theirs = peer.buffer_of(host);
    std::vector<sampling::Sampler> sides{sampling::looped([&] { upload_to(ours); }),
                                         sampling::looped([&] { theirs->upload(host); }),
                                         sampling::looped([&] { stream.copy(ours, ours_back); }),
                                         sampling::looped([&] { theirs->download(theirs_back); }),
                                         sampling::looped([&] {
                                           upload_to(device.allocate<std::byte>(bytes));
                                           if (bytes == largest) device.trim();  // no peer keeps a block this large
                                         }),
                                         sampling::looped([&] { peer.buffer_of(host); })};
    const auto seconds = sampling::interleave(sides, run.scaled(bytes == largest ? 5 : 21, 1));
    verify(ours_back == host && theirs_back == host, "both sides return the bytes");
    std::size_t side = 0;
    for (const char* work : {"upload ", "download ", "allocate and upload "}) {
      run.compare(work + size_name(bytes), {"memferry", seconds[side]}, {peer.name, seconds[side + 1]}, no_slower);
      side += 2;
    }
  }
}

}  // namespace

void libraries_group(Run& run) {
  const mf::Device device = mf::Device::open(run.device());
#ifdef BENCH_WITH_BOOST
  if (device.info().backend == mf::Backend::opencl) compare_with(run, device, boost_compute(device));
#else
  skip("Boost.Compute", "it was not found at build time");
#endif
#ifdef BENCH_WITH_OPENMP
  compare_with(run, mf::Device::open("host"), openmp_offload());
#else
  skip("OpenMP offload", "clang-19 and its libomptarget were not found at build time");
#endif
}

}  // namespace bench
