// Moves between an import and the same places in its home: a publish or a fetch, of all its bytes or of some.
#pragma once

#include "transfer/commands.hpp"
#include "transfer/execute.hpp"

namespace mfy {

inline constexpr Transfer shared_with_home{Route::none, "the import is shared with its home", 0};

/// The import and its home, with the home on that side.
inline Endpoints with_home(Device& device, const Slice& import, Role home) {
  const Endpoint own = Endpoint::of(device, import);
  return with_end({own, own}, home, Endpoint::home_of(device, import));
}

/// The shape is alike on both sides and not empty. It checks nothing.
template <class Shape>
Transfer sync_import(Stream& stream, const Slice& import, const Shape& shape, Role home, Timing timing,
                     CopyOptions options = {}) {
  Transfer moved = shared_with_home;
  on_owning_device(stream, Endpoint::of(stream.device(), import), [&](Stream& near) {
    const Endpoints ends = with_home(near.device(), import, home);
    if (!import.allocation->is_shared_import()) {
      moved = execute_copy(near, ends, shape, timing, options);
      return;
    }
    near.timeline().waiting_on_failure([&] {
      // A driver that wraps memory may keep a copy of it. One that shares it sees that the two ends are the same bytes.
      if (ends[other_than(home)].place.storage) submit_copy(near, ends, shape);
      if (timing != Timing::queued) near.wait_for_host_access(accesses_of(ends));
    });
  });
  return moved;
}

}  // namespace mfy
