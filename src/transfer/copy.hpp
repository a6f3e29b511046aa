// Contiguous copies: every check, then the move. Each is counted in its stream's statistics.
#pragma once

#include "transfer/end.hpp"

namespace mfy {

inline constexpr Transfer nothing_moved{Route::none, "the copy is empty", 0};
inline constexpr Transfer shared_with_home{Route::none, "the import is shared with its home", 0};

inline Transfer counted(Stream& stream, const Transfer& moved) {
  stream.counts().add(moved);
  return {moved.route, moved.reason, moved.bytes};
}

Transfer upload(Stream& stream, Range from, const Slice& to, Route forced);
Transfer download(Stream& stream, const Slice& from, Range to, Route forced);
Transfer copy(Stream& stream, const Slice& from, const Slice& to, Route forced);

Transfer publish(Stream& stream, Slice import);
Transfer fetch(Stream& stream, Slice import);

/// Gives a new twin the contents of its home, and waits.
void fill_twin(Slice import);

enum class Towards { device, home };

/// A publish or fetch of a slice that is not empty, with no checks.
Transfer synchronise(Stream& stream, Slice import, Towards towards, Timing timing, Route forced = Route::none);

/// Whether two slices, which are not empty, have bytes in common, also through different allocations.
bool share_bytes(const Slice& a, const Slice& b);
bool share_bytes(const Slice& slice, Range host);

/// Fails if the CPU may not read a host range that the user has named, or write it, as far as is known.
void check_host_range(Device& device, Range range, bool writes);

}  // namespace mfy
