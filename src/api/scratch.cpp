// The entry points of memferry/c/scratch.h.
#include "buffer/scratch.hpp"

#include "api/boundary.hpp"
#include "cluster/team_scratch.hpp"

using namespace mfy;

namespace {

static_assert(static_cast<int>(ScratchKind::symmetric) == MFY_SCRATCH_SYMMETRIC);

ScratchKind kind_of(const mfy_scratch* scratch) {
  return enum_from_c(required(scratch, "the scratch").kind, ScratchKind::paired, ScratchKind::symmetric,
                     "mfy_scratch_kind; start a scratch with one of the MFY_SCRATCH_*_INIT initialisers");
}

/// A symmetric scratch is not for several threads, since the order of its reserves matters.
bool is_on_team(const mfy_scratch& scratch) {
  return scratch.kind == MFY_SCRATCH_SYMMETRIC && is_team_scratch(scratch.id);
}

BufferRef side_of(const mfy_scratch& scratch, Memory side) {
  return is_on_team(scratch) ? team_scratch_buffer(scratch.id, side) : scratch_buffer(scratch.id, side);
}

mfy_status give_side(const mfy_scratch* scratch, Memory side, mfy_buffer* buffer) {
  return api_query([&] {
    mfy_buffer& result = required(buffer, "the buffer to fill in");
    if (kind_of(scratch) == ScratchKind::device_only && side == Memory::pinned) {
      fail(Code::invalid_argument, "a device-only scratch has no host side; make it a paired one");
    }
    result = to_c(side_of(*scratch, side));
  });
}

}  // namespace

mfy_status mfy_scratch_reserve(mfy_scratch* scratch, mfy_device* device, uint64_t size) {
  return api_call([&] {
    const ScratchKind kind = kind_of(scratch);
    Device* const named = device ? &from_c(device) : nullptr;
    if (is_on_team(*scratch)) return reserve_bound_scratch(scratch->id, named, size);
    reserve_scratch(scratch->id, kind, named, size);
  });
}

mfy_status mfy_scratch_capacity(const mfy_scratch* scratch, uint64_t* capacity) {
  return api_query([&] {
    kind_of(scratch);
    required(capacity, "the capacity to fill in") = side_of(*scratch, Memory::device).slice.size;
  });
}

mfy_status mfy_scratch_host_buffer(const mfy_scratch* scratch, mfy_buffer* buffer) {
  return give_side(scratch, Memory::pinned, buffer);
}

mfy_status mfy_scratch_device_buffer(const mfy_scratch* scratch, mfy_buffer* buffer) {
  return give_side(scratch, Memory::device, buffer);
}

void mfy_scratch_release(mfy_scratch* scratch) {
  if (!scratch) return;
  const auto release_number = [](void* number) {
    Size id = address_of(number);
    ignore_errors([&] { release_scratch(id); });
  };
  if (is_on_team(*scratch)) {
    end_when_safe([](void* number) { ignore_errors([&] { unbind_scratch(address_of(number)); }); },
                  pointer_at(std::exchange(scratch->id, 0)));
  } else if (may_release()) {
    ignore_errors([&] { release_scratch(scratch->id); });
  } else {
    postpone(release_number, pointer_at(std::exchange(scratch->id, 0)));
  }
}

mfy_status mfy_device_release_scratch(mfy_device* device) {
  if (is_exiting()) return MFY_OK;  // the drivers may be gone
  return api_call([&] { release_all_scratch(device ? &from_c(device) : nullptr); });
}
