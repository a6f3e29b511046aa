// Layouts from Python's tuples and from its buffer protocol. An element type travels as one integer.
#pragma once

#include "handles.hpp"

namespace binding {

/// The code, bits and lanes of a type, from the lowest byte up.
using Element = std::uint32_t;

inline mfy_dtype dtype_of(Element element) {
  return {static_cast<std::uint8_t>(element), static_cast<std::uint8_t>(element >> 8),
          static_cast<std::uint16_t>(element >> 16)};
}
inline Element element_of(mfy_dtype type) { return type.code | Element{type.bits} << 8 | Element{type.lanes} << 16; }

/// Sets the type, rank and shape, and no offset or size.
void read_shape(Element element, const nb::tuple& shape, mfy_layout& layout);
/// The same, with the strides of that order.
void read_dense(Element element, const nb::tuple& shape, mfy_order order, mfy_layout& layout);

inline nb::object tuple_of(const mfy_transfer& moved) { return nb::make_tuple(moved.route, moved.reason, moved.bytes); }

template <class Number>
nb::object tuple_of(const Number* numbers, std::size_t count) {
  nb::list items;
  for (std::size_t i = 0; i < count; ++i) items.append(numbers[i]);
  return nb::tuple(items);
}

/// The bytes of a tensor from its lowest element to its highest, on the tensor's reference.
struct Span {
  mfy_buffer buffer;
  std::uint64_t first;  // of element (0, 0, ...), from the start of `buffer`
  bool read_only;
};
Span span_of(const Tensor& tensor);
/// The same for a write, as a buffer does not know that the tensor over it is read-only.
mfy_buffer written_bytes(const Tensor& tensor);

/// Takes over the reference to `buffer`, even if it fails. Does not need the GIL.
void create_tensor(mfy_buffer buffer, const mfy_layout& layout, bool read_only, Tensor& tensor);
/// The same, with one axis of bytes.
void create_bytes(mfy_buffer buffer, Tensor& tensor);
/// Is called without the GIL. Returns the storage, on the tensor's reference.
mfy_buffer allocate_tensor(mfy_stream* stream, const mfy_layout& layout, const mfy_allocate_options* options,
                           Tensor& tensor);

/// An array's memory, for the length of a call. Is destroyed with the GIL held.
class HostArray {
 public:
  HostArray(nb::handle array, Element element, bool written);
  HostArray(const HostArray&) = delete;
  HostArray& operator=(const HostArray&) = delete;
  ~HostArray() { PyBuffer_Release(&view_); }

  /// The lowest element.
  void* data() const { return static_cast<char*>(view_.buf) - layout_.offset; }
  std::uint64_t size() const { return layout_.storage_bytes; }
  const mfy_layout& layout() const { return layout_; }
  bool read_only() const { return view_.readonly != 0; }

 private:
  Py_buffer view_;
  mfy_layout layout_;
};

}  // namespace binding
