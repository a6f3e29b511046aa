// The "descr" of a .npy header: NumPy's description of an element type.
#pragma once

#include "formats/python_literals.hpp"

namespace mfy::npy {

/// Sets all that an entry says of its type. One that is no number becomes that many lanes of bytes.
void read_descr(Literals& header, Entry& entry);

/// As NumPy writes it, without the quotes. Nothing if NumPy has no such type.
std::optional<std::string> descr_of(DType type);

}  // namespace mfy::npy
