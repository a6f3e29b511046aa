// A Python frame costs more than a small copy. So a method that is marked as hot goes straight to the extension when it
// is given its arrays and no option. Any other call of it runs the method as it is written.
#include <Python.h>
#include <structmember.h>

#include "copies.hpp"
#include "parts.hpp"

namespace binding {
namespace {

/// What the method does by default. `arguments` start with `self`. Null leaves the call to the method.
using Default = nb::object (*)(Objects arguments);

nb::object upload_one(nb::handle context, nb::handle queue, Objects array, Until until) {
  Sides sides(context, queue, array, {});
  nb::object made;
  upload(sides, until, {}, package->device_memory, MFY_MEMORY_DEVICE, {&made, 1});
  return made;
}

nb::object device_upload(Objects arguments) {
  if (arguments.size() != 2) return {};
  const nb::object context = package->open.of(arguments[0]);
  return context.is_none() ? nb::object()
                           : upload_one(context, package->implicit_queue.of(context), arguments.last(1), Until::done);
}

nb::object stream_upload(Objects arguments) {
  if (arguments.size() != 2) return {};
  return upload_one(package->context.of(arguments[0]), package->queue.of(arguments[0]), arguments.last(1), Until::read);
}

nb::object stream_copy(Objects arguments) {
  if (arguments.size() != 3) return {};
  const nb::object context = package->context.of(arguments[0]);
  const nb::object queue = package->queue.of(arguments[0]);
  Sides sides(context, queue, arguments.subspan(1, 1), arguments.last(1));
  return copy_pairs(sides, Until::done);
}

/// It stands in a class, and so lives for good.
struct HotMethod {
  PyObject head;
  vectorcallfunc call;
  PyObject* written;
  PyObject* attributes;
  PyObject* weak_references;
  Default by_default;
};

PyObject* call_hot(PyObject* self, PyObject* const* arguments, std::size_t count, PyObject* keywords) noexcept {
  const auto& method = *reinterpret_cast<HotMethod*>(self);
  try {
    nb::object result =
        keywords ? nb::object() : method.by_default({arguments, static_cast<std::size_t>(PyVectorcall_NARGS(count))});
    if (result) return result.release().ptr();
  } catch (const Failure& failure) {
    raise_error(failure);
    return nullptr;
  } catch (nb::python_error& error) {
    error.restore();
    return nullptr;
  } catch (const std::exception&) {
    return PyErr_NoMemory();
  }
  return PyObject_Vectorcall(method.written, arguments, count, keywords);
}

PyObject* method_type = nullptr;

PyObject* bind_hot(PyObject* self, PyObject* object, PyObject*) {
  return object && object != Py_None ? PyObject_CallFunctionObjArgs(method_type, self, object, nullptr)
                                     : Py_NewRef(self);
}

PyTypeObject* make_type() {
  method_type = nb::object(nb::module_::import_("types").attr("MethodType")).release().ptr();
  static std::array<PyMemberDef, 4> members{
      {{"__vectorcalloffset__", T_PYSSIZET, offsetof(HotMethod, call), READONLY, nullptr},
       {"__weaklistoffset__", T_PYSSIZET, offsetof(HotMethod, weak_references), READONLY, nullptr},
       {"__dictoffset__", T_PYSSIZET, offsetof(HotMethod, attributes), READONLY, nullptr},
       {}}};
  static std::array<PyGetSetDef, 2> getters{{{"__dict__", PyObject_GenericGetDict, nullptr, nullptr, nullptr}, {}}};
  const auto pickle_by_name = [](PyObject* self, PyObject*) { return PyObject_GetAttrString(self, "__qualname__"); };
  static std::array<PyMethodDef, 2> methods{{{"__reduce__", pickle_by_name, METH_NOARGS, nullptr}, {}}};
  std::array<PyType_Slot, 6> slots{{{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                                    {Py_tp_descr_get, reinterpret_cast<void*>(bind_hot)},
                                    {Py_tp_members, members.data()},
                                    {Py_tp_methods, methods.data()},
                                    {Py_tp_getset, getters.data()},
                                    {}}};
  PyType_Spec spec{"memferry._native.HotMethod", sizeof(HotMethod), 0,
                   Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_IMMUTABLETYPE |
                       Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots.data()};
  PyObject* const type = PyType_FromSpec(&spec);
  if (!type) throw nb::python_error();
  return reinterpret_cast<PyTypeObject*>(type);
}

nb::object hot(nb::handle written) {
  static PyTypeObject* const type = make_type();
  const std::string name = nb::str(written.attr("__qualname__")).c_str();
  const nb::object made = nb::steal(PyType_GenericAlloc(type, 0));
  if (!made) throw nb::python_error();
  auto& method = *reinterpret_cast<HotMethod*>(made.ptr());
  method.call = call_hot;
  method.written = written.inc_ref().ptr();
  method.by_default = name == "Device.upload" ? device_upload : name == "Stream.upload" ? stream_upload : stream_copy;
  return nb::module_::import_("functools").attr("update_wrapper")(made, written);
}

}  // namespace

void bind_hot_methods(nb::module_& module) { module.def("hot", hot); }

}  // namespace binding
