// Device, managed and pinned memory from a driver, and what it knows of an address.
#pragma once

#include "backend/backend.hpp"
#include "backend/gpu/gpu_context.hpp"

namespace mfy::gpu {

struct ContextStorage : Storage {
  std::shared_ptr<Context> context;
};

inline Address address_at(Place place) { return place.storage->address + place.offset; }
inline const Context& context_of(Place place) { return *static_cast<const ContextStorage*>(place.storage)->context; }

std::unique_ptr<Storage> allocate_on_device(const std::shared_ptr<Context>& context, bool managed, Size bytes,
                                            Size alignment);
std::unique_ptr<Storage> allocate_pinned(const std::shared_ptr<Context>& context, Size bytes, Size alignment,
                                         int numa_node);
std::unique_ptr<Storage> adopt_pointer(const std::shared_ptr<Context>& context, Size address, Size bytes);

LockResult register_host(const Context& context, Range range, bool read_only);
void unregister_host(const Context& context, Range range) noexcept;

/// The device allocation, or the registration of somebody else's, that holds the start of `range`.
std::optional<ForeignRange> known_range(const Context& context, Range range);

}  // namespace mfy::gpu
