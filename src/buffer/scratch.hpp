// Grow-only scratch buffers. The user holds a number, and the buffers are kept here, so neither side can dangle.
#pragma once

#include "device/device.hpp"

namespace mfy {

/// Numbered like its namesake in the C API.
enum class ScratchKind : std::int32_t { paired = 1, device_only, symmetric };

/// `id` is the user's, zero at first, and is only touched under this module's lock. `device` may be null once bound.
void reserve_scratch(Size& id, ScratchKind kind, Device* device, Size bytes);

/// No allocation before the first reserve, after a release, or where the kind has no such side.
BufferRef scratch_buffer(const Size& id, Memory side);

void release_scratch(Size& id);
/// Of one device, or of all; not the symmetric ones.
void release_all_scratch(const Device* device);

}  // namespace mfy
