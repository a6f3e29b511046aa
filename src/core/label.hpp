// The names that users give to allocations. They are kept aside, so that an allocation without one pays nothing.
#pragma once

#include <string>

#include "core/allocation.hpp"

namespace mfy {

/// An empty label removes it.
void set_label(Allocation& allocation, std::string_view label);
std::string label_of(const Allocation& allocation);
void forget_label(const Allocation& allocation) noexcept;

/// "'weights'", or without a label "an import of 4096 bytes".
std::string name_of(const Allocation& allocation);

}  // namespace mfy
