// `memferry load`
#pragma once

#include "device_traits.hpp"
#include "input.hpp"
#include "list.hpp"
#include "progress.hpp"

namespace cli {

enum class Verification { none, bytes, checksums };

struct LoadResult : Contents {
  mf::DeviceInfo device;
  std::optional<std::size_t> buffers;  ///< Of raw bytes.
  bool lists = false;                  ///< The text is to show each tensor.
  mf::Route route = mf::Route::none;   ///< The one that carried most bytes.
  std::string reason;
  /// To allocate, read and copy until the device has the data. None if the device is simulated.
  std::optional<double> seconds;
  Verification verification = Verification::none;
};

/// These throw if the bytes that come back differ.
LoadResult load(const LoadOptions& options);
LoadResult load_bytes(Input& input, const LoadOptions& options);
LoadResult load_tensors(const std::string& path, const LoadOptions& options);

/// Large enough that the wait after each chunk costs little, and two of them are all the host memory that is needed.
inline constexpr std::size_t chunk_bytes = 32 * mib;

/// Throws `refusal` and the reason if `bytes` more on the device would exhaust the host.
void check_host_has_room(const mf::DeviceInfo& device, std::size_t bytes, const std::string& refusal);
[[noreturn]] void report_difference(const mf::DeviceInfo& device, const std::string& where);

/// "loading 32 MiB of 1 GiB"
void show(Progress& progress, const char* activity, std::size_t done, std::optional<std::size_t> total);
/// For a read by the library, which `progress` must outlive.
mf::FileOptions file_options(const LoadOptions& options, Progress& progress);

}  // namespace cli
