// The names that users give to allocations. They are kept aside, so that an allocation without one pays nothing.
#pragma once

#include <string>

#include "memory/allocation.hpp"

namespace mfy {

/// An empty label removes it.
void set_label(Allocation& allocation, std::string_view label);
std::string label_of(const Allocation& allocation);

/// Forgets the label of an allocation that has debug info, and has the observers forget the rest. `finished`: its user
/// now knows that its work is done.
void forget_debug_info(Allocation& allocation, bool finished) noexcept;

/// "'weights'", or without a label "an import of 4096 bytes".
std::string name_of(const Allocation& allocation);

}  // namespace mfy
