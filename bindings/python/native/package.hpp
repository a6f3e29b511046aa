// What the extension knows of the package above it, so that a copy needs no line of Python.
#pragma once

#include <array>

#include "handles.hpp"

namespace binding {

/// The code, bits and lanes of a type, from the lowest byte up.
using Element = std::uint32_t;

inline mfy_dtype dtype_of(Element element) {
  return {static_cast<std::uint8_t>(element), static_cast<std::uint8_t>(element >> 8),
          static_cast<std::uint16_t>(element >> 16)};
}
inline Element element_of(mfy_dtype type) { return type.code | Element{type.bits} << 8 | Element{type.lanes} << 16; }

inline std::int64_t bits_in(mfy_dtype type) { return std::int64_t{type.bits} * type.lanes; }

/// An attribute's name, which is interned.
class Name {
 public:
  Name(const char* name) : text_(PyUnicode_InternFromString(name)) {}

  nb::object of(nb::handle object) const { return nb::getattr(object, text_); }

 private:
  nb::handle text_;
};

/// A member of a class's `__slots__`, which is looked up once.
class Slot {
 public:
  Slot(nb::handle type, const char* name)
      : descriptor_(nb::getattr(type, name).release()),
        set_(reinterpret_cast<descrsetfunc>(PyType_GetSlot(Py_TYPE(descriptor_.ptr()), Py_tp_descr_set))) {}

  void set(nb::handle object, nb::handle value) const {
    if (set_(descriptor_.ptr(), object.ptr(), value.ptr()) != 0) throw nb::python_error();
  }

 private:
  nb::handle descriptor_;
  descrsetfunc set_;
};

/// These references are never dropped.
struct Package {
  nb::handle view_type, tensor_type, transfer_type, sides_type, array_type;
  nb::handle plain_elements;  // by NumPy's type, of the arrays that need no conversion
  nb::handle element_for;
  nb::handle producer_of;
  std::array<Slot, 5> view_slots{{{view_type, "_handle"},
                                  {view_type, "_context"},
                                  {view_type, "_element"},
                                  {view_type, "_memory"},
                                  {view_type, "_origin"}}};
  Name handle = "_handle", element = "_element", origin = "_origin", code = "code", dtype = "dtype";
  Name context = "_context", queue = "_queue", open = "_open", implicit_queue = "queue";
  nb::handle device_memory = nb::str("device").release();
};

/// It is set while the package is imported.
inline constinit const Package* package = nullptr;

inline bool is_view_type(nb::handle type) {
  return PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(type.ptr()),
                          reinterpret_cast<PyTypeObject*>(package->view_type.ptr())) != 0;
}

/// The package's `Element` for a type of numbers, which lives for good.
nb::handle element_object(Element element);
nb::object transfer_object(const mfy_transfer& moved);
nb::object tensor_object(Tensor tensor, nb::handle context, nb::handle element, nb::handle memory);

}  // namespace binding
