// Making tensors, and looking at them.
#include <sys/mman.h>
#include <unistd.h>

#include "layouts.hpp"
#include "parts.hpp"

namespace binding {
namespace {

constexpr char mapping_name[] = "mapping";

void unmap_quietly(mfy_mapping* mapping) { mfy_unmap(mapping); }  // a failure sticks to the stream
using Mapping = Handle<mfy_mapping, unmap_quietly, mapping_name>;

Tensor allocate(const Stream& stream, Element element, const nb::tuple& shape, mfy_order order, mfy_memory memory,
                std::uint64_t alignment, bool unpooled, bool require_locked) {
  mfy_layout layout;
  read_dense(element, shape, order, layout);
  const mfy_allocate_options options{sizeof options, alignment, memory, unpooled, require_locked, {}};
  Tensor tensor;
  allocating([&] { allocate_tensor(stream.get(), layout, &options, tensor); });
  return tensor;
}

/// A tensor over the array's memory and `padding` bytes after it, which keeps the array alive.
template <class Function, class Options>
Tensor attach(Function function, Options options, const Device& device, nb::handle array, Element element,
              std::uint64_t padding = 0) {
  const HostArray host(array, element);
  options.read_only = host.read_only();
  mfy_buffer buffer;
  hand_over(array, [&](mfy_owner owner) {
    options.owner = owner;
    call_allocating(function, device.get(), host.data(), host.size() + padding, &options, &buffer);
  });
  Tensor tensor;
  const WithoutGil unlocked;
  create_tensor(buffer, host.layout(), host.read_only(), tensor);
  return tensor;
}

Tensor pin(const Device& device, nb::handle array, Element element, bool require_locked, bool foreign) {
  auto options = sized<mfy_pin_options>();
  options.require_locked = require_locked;
  options.foreign = foreign;
  return attach(mfy_pin, options, device, array, element);
}

Tensor borrow(const Device& device, nb::handle array, Element element) {
  return attach(mfy_borrow, sized<mfy_borrow_options>(), device, array, element);
}

/// `policy` is the sharing, the pinning of the home, and whether to assume that the driver shares.
mfy_import_options import_options(const nb::tuple& policy) {
  auto options = sized<mfy_import_options>();
  options.sharing = nb::cast<mfy_sharing>(policy[0]);
  options.pin_home = nb::cast<mfy_pin_home>(policy[1]);
  options.assume_shared = nb::cast<bool>(policy[2]);
  return options;
}

Tensor import_host(const Device& device, nb::handle array, Element element, std::uint64_t padding,
                   const nb::tuple& policy, bool skip_upload) {
  mfy_import_options options = import_options(policy);
  options.skip_upload = skip_upload;
  return attach(mfy_import_host, options, device, array, element, padding);
}

/// A new tensor over an import of the array, and what its publishing moved.
nb::object bind(const Stream& stream, nb::handle array, Element element, std::uint64_t padding, const nb::tuple& policy,
                bool skip_upload) {
  const HostArray host(array, element);
  mfy_import_options options = import_options(policy);
  options.skip_upload = skip_upload;
  options.read_only = host.read_only();
  auto tensor = create<Tensor>(mfy_tensor_create_unbound, &host.layout());
  mfy_transfer moved;
  hand_over(array, [&](mfy_owner owner) {
    options.owner = owner;
    call_allocating(mfy_tensor_bind, stream.get(), tensor.get(), host.data(), host.size() + padding, &options, &moved);
  });
  return nb::make_tuple(std::move(tensor), transfer_object(moved));
}

/// None if the array lies in no live import.
nb::object find_import(const Device& device, nb::handle array, Element element) {
  const HostArray host(array, element);
  const auto buffer = result_of<mfy_buffer>(mfy_find_import, device.get(), host.data(), host.size());
  if (!buffer.allocation) return nb::none();
  Tensor tensor;
  create_tensor(buffer, host.layout(), host.read_only(), tensor);
  return nb::cast(std::move(tensor));
}

/// As bytes; None if there is no allocation there.
nb::object find_buffer(const Device& device, std::uintptr_t address) {
  const auto buffer = result_of<mfy_buffer>(mfy_find_buffer, device.get(), pointer_at(address));
  if (!buffer.allocation) return nb::none();
  Tensor tensor;
  create_bytes(buffer, tensor);
  return nb::cast(std::move(tensor));
}

/// The first `size` bytes of the driver's memory object, or with 0 all of them.
Tensor adopt_buffer(const Device& device, mfy_backend backend, std::uintptr_t memory, std::uint64_t size,
                    nb::handle kept) {
  auto options = sized<mfy_adopt_options>();
  mfy_buffer buffer;
  hand_over(kept, [&](mfy_owner owner) {
    options.owner = owner;
    call(mfy_buffer_adopt, device.get(), backend, pointer_at(memory), size, &options, &buffer);
  });
  Tensor tensor;
  create_bytes(buffer, tensor);
  return tensor;
}

nb::object storage_of(const Tensor& tensor) {
  const Span span = span_of(tensor);
  auto info = sized<mfy_buffer_info>();
  check(mfy_buffer_get_info(span.buffer, &info));
  return nb::make_tuple(info.memory, span.read_only, info.imported, info.zero_copy, info.locked);
}

nb::object label_of(const Tensor& tensor) {
  const mfy_buffer buffer = span_of(tensor).buffer;
  for (std::string label;;) {
    const auto length = result_of<std::uint64_t>(mfy_buffer_get_label, buffer, label.data(), label.size() + 1);
    if (length <= label.size()) return text(label.data(), length);
    label.resize(length);
  }
}

/// Of element (0, 0, ...) in pinned or borrowed memory.
std::uintptr_t host_address(const Tensor& tensor) {
  const Span span = span_of(tensor);
  void* data = nullptr;
  check(mfy_buffer_data(span.buffer, &data));
  return number_of(data) + span.first;
}

/// The driver's handle, and the offset from it of element (0, 0, ...).
nb::object lend(const Stream& stream, const Tensor& tensor) {
  const Span span = span_of(tensor);
  const auto lent = result_of<mfy_native_buffer>(mfy_stream_native_buffer, stream.get(), span.buffer, span.read_only);
  return nb::make_tuple(number_of(lent.handle), lent.offset + span.first);
}

/// The same as a new OpenCL sub-buffer, which the caller releases.
nb::object lend_sub_buffer(const Stream& stream, const Tensor& tensor) {
  const Span span = span_of(tensor);
  void* const made = result_of<void*>(mfy_stream_native_slice, stream.get(), span.buffer, span.read_only);
  return nb::make_tuple(number_of(made), span.first);
}

nb::object map(const Stream& stream, const Tensor& tensor, mfy_map_mode mode) {
  Mapping mapping;
  void* first = nullptr;
  call_allocating(mfy_tensor_map, stream.get(), tensor.get(), mode, mapping.out(), &first);
  return nb::make_tuple(std::move(mapping), number_of(first));
}

}  // namespace

void bind_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor", nb::pooled()).def(nb::init<>());
  module.def("element_name", [](Element element) { return mfy_dtype_name(dtype_of(element)); });
  module.def("element_named", [](const char* name) {
    mfy_dtype type;
    return mfy_dtype_from_name(name, &type) == MFY_OK ? element_of(type) : 0;
  });
  module.def("array_span", [](nb::handle array) {
    const HostArray host(array, 0);
    return nb::make_tuple(number_of(host.data()), host.size());
  });
  module.def("prefer_huge_pages", [](std::uintptr_t address, std::size_t size) {
    const std::uintptr_t before = address % static_cast<std::uintptr_t>(getpagesize());
    madvise(pointer_at(address - before), before + size, MADV_HUGEPAGE);
  });
  module.def("allocate", allocate);
  module.def("pin", pin);
  module.def("borrow", borrow);
  module.def("import_host", import_host);
  module.def("bind", bind);
  module.def("find_import", find_import);
  module.def("find_buffer", find_buffer);
  module.def("adopt_buffer", adopt_buffer);
  module.def("storage_of", storage_of);
  module.def("allocation_of", [](const Tensor& tensor) { return number_of(span_of(tensor).buffer.allocation); });
  module.def("label_of", label_of);
  module.def("set_label", [](const Tensor& tensor, const nb::bytes& label) {
    call(mfy_buffer_set_label, span_of(tensor).buffer, label.c_str());
  });
  module.def("host_address", host_address);
  module.def("settle",
             [](const Tensor& tensor, bool writes) { call(mfy_buffer_wait, span_of(tensor).buffer, !writes); });
  module.def("is_busy", [](const Tensor& tensor, bool writes) {
    return result_of<bool>(mfy_buffer_is_busy, span_of(tensor).buffer, !writes);
  });
  module.def("lend_to_any_stream",
             [](const Tensor& tensor) { call(mfy_buffer_lend_to_any_stream, span_of(tensor).buffer); });
  module.def("lend", lend);
  module.def("lend_sub_buffer", lend_sub_buffer);

  nb::class_<Mapping>(module, "Mapping").def("unmap", [](Mapping& mapping) { call(mfy_unmap, mapping.take()); });
  module.def("map", map);
}

}  // namespace binding
