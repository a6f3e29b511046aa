// Layouts and tensors at the edge of the C API.
#pragma once

#include "api/boundary.hpp"
#include "tensor/tensor.hpp"

namespace mfy {

inline DType from_c(mfy_dtype type) { return {type.code, type.bits, type.lanes}; }
inline mfy_dtype to_c(DType type) { return {type.code, type.bits, type.lanes}; }

/// Checked and complete.
Layout from_c(const mfy_layout* layout);
void write_layout(mfy_layout* output, const Layout& layout);

inline Tensor& from_c(mfy_tensor* tensor) {
  Tensor& object = required(reinterpret_cast<Tensor*>(tensor), "the tensor");
  if (object.is_inherited()) refuse_inherited();
  return object;
}
inline mfy_tensor* to_c(Ref<Tensor> tensor) { return reinterpret_cast<mfy_tensor*>(tensor.leak()); }

}  // namespace mfy
