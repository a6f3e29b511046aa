// Other libraries that move data to a device, each used as its documentation advises.
#pragma once

#include "run.hpp"

namespace bench {

/// Device memory of a peer's. Both copies return when the data is there.
struct PeerBuffer {
  virtual ~PeerBuffer() = default;
  virtual void upload(std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to) = 0;
};

struct LibraryPeer {
  std::string name;
  /// A new buffer that holds these bytes, in the peer's shortest way.
  std::function<std::unique_ptr<PeerBuffer>(std::span<const std::byte>)> buffer_of;
};

/// Each is built only if its library was found.
LibraryPeer boost_compute(const mf::Device& device);
LibraryPeer openmp_offload();

}  // namespace bench
