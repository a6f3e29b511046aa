// Other libraries' tensors: DLPack's structs, its capsules, and its table of C functions, which needs no Python.
#pragma once

#include "base/dlpack_abi.hpp"
#include "package.hpp"

namespace binding {

namespace dlpack = mfy::dlpack;

inline Element element_of(dlpack::DataType type) { return element_of(mfy_dtype{type.code, type.bits, type.lanes}); }

/// Takes over `managed`.
nb::object capsule_over(dlpack::Managed* managed);
Tensor import_tensor(const Device& device, nb::handle capsule, bool read_only);

/// What the table of an object's class says of it.
struct Produced {
  dlpack::Elements elements;  // its shape and strides are valid until any Python runs
  nb::object keeper;          // of the memory; a capsule unless that is the host's
  bool read_only = false;
  void* stream = nullptr;      // that the producer works on
  nb::handle bump_versions{};  // PyTorch's function, for a list of tensors that were written

  bool is_on_host() const {
    return elements.device.type == dlpack::DeviceType::cpu || dlpack::is_pinned_host(elements.device.type);
  }
};

/// False if the class has no table, or there is more to say of the object than that can. The package then sees to it.
bool read_by_table(nb::handle object, Produced& produced);

}  // namespace binding
