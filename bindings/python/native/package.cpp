#include "package.hpp"

#include <algorithm>
#include <vector>

#include "parts.hpp"

namespace binding {
namespace {

/// The object for `key`, which `make()` gives the first time. A program meets few, and the GIL guards them.
template <class Key, class Make>
nb::handle interned(Key key, Make make) {
  static auto* const known = new std::vector<std::pair<Key, nb::handle>>;
  const auto found = std::ranges::find(*known, key, &std::pair<Key, nb::handle>::first);
  return found != known->end() ? found->second : known->emplace_back(key, make().release()).second;
}

/// Of one of the library's static texts.
nb::handle static_text(const char* given) {
  return interned(given, [=] { return text(given); });
}

nb::object checked(PyObject* made) {
  if (!made) throw nb::python_error();
  return nb::steal(made);
}

PyTypeObject* as_type(nb::handle type) { return reinterpret_cast<PyTypeObject*>(type.ptr()); }

}  // namespace

nb::handle element_object(Element element) {
  return interned(element, [=] { return package->element_for(element); });
}

nb::object transfer_object(const mfy_transfer& moved) {
  const std::array<nb::object, 3> fields{nb::borrow(static_text(mfy_route_name(moved.route))),
                                         nb::borrow(static_text(moved.reason)), nb::int_(moved.bytes)};
  PyTypeObject* const type = as_type(package->transfer_type);
#if defined(Py_LIMITED_API) || PY_VERSION_HEX >= 0x030E0000  // where a tuple may keep its hash
  static const auto make = reinterpret_cast<newfunc>(PyType_GetSlot(&PyTuple_Type, Py_tp_new));
  return checked(make(type, nb::make_tuple(nb::make_tuple(fields[0], fields[1], fields[2])).ptr(), nullptr));
#else
  // As tuple.__new__ would make it, without two tuples for its arguments.
  nb::object made = checked(PyType_GenericAlloc(type, std::ssize(fields)));
  for (Py_ssize_t i = 0; const nb::object& field : fields) PyTuple_SET_ITEM(made.ptr(), i++, field.inc_ref().ptr());
  return made;
#endif
}

nb::object tensor_object(Tensor tensor, nb::handle context, nb::handle element, nb::handle memory) {
  PyTypeObject* const type = as_type(package->tensor_type);
  nb::object made = checked(PyType_GenericAlloc(type, 0));
  const nb::object handle = nb::cast(std::move(tensor));
  const std::array<nb::handle, 5> values{handle, context, element, memory, Py_None};
  for (std::size_t i = 0; i < values.size(); ++i) package->view_slots.at(i).set(made, values.at(i));
  return made;
}

void bind_package(nb::module_& module) {
  module.def(
      "introduce", [](nb::handle view, nb::handle tensor, nb::handle transfer, nb::handle sides, nb::handle array,
                      const nb::dict& plain_elements, nb::handle element_for, nb::handle producer_of) {
        package = new Package{view.inc_ref(),  tensor.inc_ref(),         transfer.inc_ref(),    sides.inc_ref(),
                              array.inc_ref(), plain_elements.inc_ref(), element_for.inc_ref(), producer_of.inc_ref()};
      });
}

}  // namespace binding
