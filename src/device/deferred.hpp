// What was dropped but cannot be let go yet. One list serves all devices, as any stream's sync may be the one that
// finishes an entry's work.
#pragma once

#include <atomic>

#include "base/checked.hpp"

namespace mfy {

class ExternalAllocation;
class Device;
struct Registration;

/// Takes over an allocation that has no references and unfinished uses. It holds no reference to its device, which
/// does not close before it is gone.
void defer(ExternalAllocation& dropped) noexcept;

/// Takes over a release that cannot be made here and now.
/// Returns false, and will never call it, if there is no memory to remember it in.
bool postpone(void (*release)(void*), void* handle) noexcept;

/// Lets go of what has become free, calling owners: no lock may be held. Does not wait.
void collect_deferred() noexcept;
/// The same when the list has doubled, which bounds it at a constant cost for each entry.
void collect_deferred_if_due() noexcept;
/// Whether a thread is in the middle of that, and so may still hold what another's call did not find.
bool is_being_collected() noexcept;

/// Waits for the work on `device`'s deferred memory and for the dropped Requests that hold some, and collects. Returns
/// whether there was any.
bool drain_deferred_memory(Device& device);
/// The same for the deferred pins and imports that keep `registration`.
void drain_deferred_pins(const Registration& registration) noexcept;

}  // namespace mfy
