// Copies between two layouts: every check, then the move. Each is counted in its stream's statistics.
#pragma once

#include "tensor/layout.hpp"
#include "transfer/operand.hpp"

namespace mfy {

/// The layouts are complete, and at most one operand is a host range.
Transfer copy_strided(Stream& stream, const Operand& from, const Layout& from_layout, const Operand& to,
                      const Layout& to_layout, Route forced);

/// The copy in bytes, with offsets from the starts of the two storages. The layouts are alike and not empty. Nothing,
/// if elements smaller than a byte do not come in whole bytes.
std::optional<Strides> whole_bytes_between(const Layout& from, const Layout& to);
/// The same, but it fails with unsupported.
Strides strides_between(const Layout& from, const Layout& to);

}  // namespace mfy
