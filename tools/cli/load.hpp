// `memferry load`
#pragma once

#include <memferry/transfer.hpp>

#include "device_traits.hpp"
#include "options.hpp"

namespace cli {

enum class Verification { none, bytes, checksums };

struct LoadTimes {
  double upload_seconds = 0;  ///< Allocating, and copying until the device has the data.
  double total_seconds = 0;   ///< The same, and reading the input.
};

struct LoadResult {
  mf::DeviceInfo device;
  std::optional<std::string> file;
  std::size_t bytes = 0;
  std::size_t buffers = 0;
  mf::Route route = mf::Route::none;  ///< The one that carried most bytes.
  std::string reason;
  std::optional<LoadTimes> times;  ///< None if the device is simulated or the input empty.
  Verification verification = Verification::none;
};

/// Throws if the bytes that come back differ.
LoadResult load(const LoadOptions& options);

}  // namespace cli
