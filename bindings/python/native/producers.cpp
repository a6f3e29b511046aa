#include "producers.hpp"

#include <map>

namespace binding {
namespace {

/// A method that is looked up once, in its class.
class Method {
 public:
  Method() = default;
  Method(nb::handle type, const char* name) : type_(type), function_(nb::getattr(type, name).release()) {
#ifndef Py_LIMITED_API  // which hides the function behind a method
    if (!Py_IS_TYPE(function_.ptr(), &PyMethodDescr_Type)) return;
    const PyMethodDef& written = *reinterpret_cast<PyMethodDescrObject*>(function_.ptr())->d_method;
    if (written.ml_flags == METH_NOARGS) in_c_ = written.ml_meth;
#endif
  }

  /// Null if it raises.
  nb::object operator()(nb::handle object) const {
    PyObject* const self = object.ptr();
    return nb::steal(in_c_ && object.type().is(type_) ? in_c_(self, nullptr)
                                                      : PyObject_CallFunctionObjArgs(function_.ptr(), self, nullptr));
  }
  /// -1 if it raises.
  std::int64_t number(nb::handle object) const {
    const nb::object result = (*this)(object);
    return result ? PyLong_AsLongLong(result.ptr()) : -1;
  }
  bool says_no(nb::handle object) const { return (*this)(object).ptr() == Py_False; }

 private:
  nb::handle type_, function_;
  PyCFunction in_c_ = nullptr;
};

struct Producer {
  const dlpack::ExchangeTable* table = nullptr;
  // Only PyTorch has the rest.
  nb::handle bump_versions;
  Method storage, storage_offset, is_neg, is_conj, detach, storage_bytes;
};

/// Only the classes that offer a table are remembered, and kept alive. The GIL guards them.
const Producer* producer_of(nb::handle type) {
  static auto* const known = new std::map<PyObject*, Producer>;
  if (const auto found = known->find(type.ptr()); found != known->end()) return &found->second;
  if (is_view_type(type) || !nb::hasattr(type, "__dlpack_c_exchange_api__")) return nullptr;
  Producer producer;
  if (const nb::object answer = package->producer_of(type); !answer.is_none()) {
    const nb::object capsule = answer[0];
    const char* const name = "dlpack_exchange_api";
    if (PyCapsule_IsValid(capsule.ptr(), name))
      producer.table = static_cast<const dlpack::ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), name));
    while (producer.table && producer.table->major != 1) producer.table = producer.table->older;
    if (const nb::object torch = answer[1]; !torch.is_none()) {
      producer = {producer.table,
                  nb::getattr(torch.attr("_C"), "_increment_version").release(),
                  {type, "untyped_storage"},
                  {type, "storage_offset"},
                  {type, "is_neg"},
                  {type, "is_conj"},
                  {type, "detach"},
                  {torch.attr("UntypedStorage"), "nbytes"}};
    }
  }
  return &known->emplace(type.inc_ref().ptr(), producer).first->second;
}

/// PyTorch describes a tensor as if its values lay in memory, though they may be negated only when they are read, and
/// its storage may have been freed. That storage is the keeper, since the tensor may be given another at any time.
bool read_torch_tensor(const Producer& torch, nb::handle tensor, Produced& produced) {
  dlpack::Elements& elements = produced.elements;
  const auto describe = [&] {
    return torch.table->elements_of && torch.table->elements_of(tensor.ptr(), &elements) == 0;
  };
  produced.keeper = torch.storage(tensor);
  if (!produced.keeper || !torch.is_neg.says_no(tensor)) return false;
  const std::int64_t room = torch.storage_bytes.number(produced.keeper);
  const std::int64_t offset = room < 0 ? -1 : torch.storage_offset.number(tensor);
  if (offset < 0 || !describe()) return false;
  if (elements.dtype.code == MFY_DTYPE_COMPLEX && !(torch.is_conj.says_no(tensor) && describe())) return false;

  std::int64_t last = offset;
  for (std::int32_t axis = 0; axis < elements.rank; ++axis) {
    if (elements.shape[axis] == 0) return true;
    last += (elements.shape[axis] - 1) * elements.strides[axis];
  }
  const std::int64_t size = std::int64_t{elements.dtype.bits} * elements.dtype.lanes / 8;
  return (last + 1) * size <= room &&
         std::cmp_not_equal(number_of(elements.data) + elements.byte_offset, offset * size);
}

bool read(const Producer& producer, nb::handle object, Produced& produced) {
  const dlpack::ExchangeTable& table = *producer.table;
  produced.bump_versions = producer.bump_versions;
  nb::object detached;
  if (producer.bump_versions) {
    if (!read_torch_tensor(producer, object, produced)) return false;
    if (produced.is_on_host()) return true;
    object = detached = producer.detach(object);  // an export holds the tensor, and not its storage
    if (!object) return false;
  }
  dlpack::Managed* managed = nullptr;
  if (table.managed_of(object.ptr(), &managed) != 0) return false;
  produced.keeper = capsule_over(managed);
  if (managed->major != 1 || (managed->flags & (dlpack::padded_flag | dlpack::copied_flag)) != 0) return false;
  produced.elements = managed->tensor;
  produced.read_only = (managed->flags & dlpack::read_only_flag) != 0;
  const dlpack::Where where = managed->tensor.device;
  return produced.is_on_host() || table.current_stream(where.type, where.id, &produced.stream) == 0;
}

}  // namespace

bool read_by_table(nb::handle object, Produced& produced) {
  const Producer* const producer = producer_of(object.type());
  if (producer && producer->table && read(*producer, object, produced)) return true;
  if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) throw nb::python_error();
  PyErr_Clear();
  return false;
}

}  // namespace binding
