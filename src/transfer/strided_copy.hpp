// Copies between two layouts: their checks.
#pragma once

#include "tensor/layout.hpp"
#include "transfer/checked_copy.hpp"

namespace mfy {

/// The layouts are complete, and at most one endpoint is a host range. Nothing, if there are no elements.
std::optional<CheckedCopy<Strides>> check_strided_copy(Stream& stream, const Endpoints& ends, const Layout& from,
                                                       const Layout& to);

/// The copy in bytes, with offsets from the starts of the two storages. The layouts are alike and not empty. Nothing,
/// if elements smaller than a byte do not come in whole bytes.
std::optional<Strides> whole_bytes_between(const Layout& from, const Layout& to);
/// The same, but it fails with unsupported.
Strides strides_between(const Layout& from, const Layout& to);

}  // namespace mfy
