// `memferry bench`
#pragma once

#include <memferry/transfer.hpp>

#include "device_traits.hpp"
#include "options.hpp"
#include "sampling.hpp"

namespace cli {

enum class Direction { upload, download };

constexpr std::string_view name_of(Direction direction) {
  return direction == Direction::upload ? "upload" : "download";
}

/// Seconds for one operation, from samples taken in turns.
struct RowTimes {
  sampling::Summary memferry;
  sampling::Summary baseline;

  /// Above 1, memferry is the faster.
  double ratio() const { return baseline.median / memferry.median; }
};

struct Row {
  Work work = Work::pageable;
  Direction direction = Direction::upload;
  std::size_t bytes = 0;
  mf::Route route = mf::Route::none;
  std::string baseline;           ///< What the rival does.
  std::optional<RowTimes> times;  ///< None on a simulated device.
};

/// The host memory that one upload and one download needed.
struct HostMemoryRow {
  std::size_t bytes = 0;
  mf::Route route = mf::Route::none;  ///< Of the upload.
  std::size_t extra_bytes = 0;        ///< The most that the process's resident size rose.
  std::size_t staging_bytes = 0;      ///< By the library's own count.
};

struct Omission {
  Work work = Work::pageable;
  std::size_t bytes = 0;
  std::string reason;
};

struct BenchResult {
  mf::DeviceInfo device;
  std::vector<Row> rows;  ///< By work, then direction, then size.
  std::vector<HostMemoryRow> host_memory;
  std::vector<Omission> skipped;
};

/// Throws if any copy, on either side, gives wrong bytes.
BenchResult bench(const BenchOptions& options);

}  // namespace cli
