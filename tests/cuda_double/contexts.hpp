// Devices and their primary contexts.
#pragma once

#include "state.hpp"

namespace cuda_double {

/// Refuses an ordinal that is out of range.
Device& device_at(int ordinal);
int attribute_of(int ordinal, CUdevice_attribute attribute);

CUcontext handle_of(const Context& context);
/// Makes it if it does not exist, without retaining it.
const std::shared_ptr<Context>& make_primary(int ordinal);
/// Refuses an unknown handle, and a primary context that is not retained.
std::shared_ptr<Context> context_at(CUcontext handle);

/// Null if the thread has no live context.
std::shared_ptr<Context> current_context_or_null();
/// Refuses if the thread has no live context.
std::shared_ptr<Context> current_context();
/// Also refuses with the context's sticky error.
std::shared_ptr<Context> healthy_context();

/// What a real driver does before it takes memory or code away, if the settings ask for that. Gives up the mutex.
void synchronize_implicitly();

/// Destroys a device's context with all that it owns. Returns the stream callbacks that had yet to run.
std::vector<Command> destroy_context(Device& device);

}  // namespace cuda_double
