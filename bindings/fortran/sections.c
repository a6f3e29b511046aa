/* Sections of mapped arrays that have gaps, copied on the device as tensors. */
#include <ISO_Fortran_binding.h>
#include <inttypes.h>
#include <memferry/c/tensor.h>
#include <stdio.h>

/* The section as bytes, in array element order: its dimensions from the last to the first, then one element. */
static mfy_status describe(const CFI_cdesc_t* section, mfy_layout* spread, mfy_layout* dense) {
  const mfy_dtype byte = {MFY_DTYPE_UINT, 8, 1};
  uint64_t shape[CFI_MAX_RANK + 1];
  int64_t strides[CFI_MAX_RANK + 1];
  uint64_t rank = 0;
  for (int axis = section->rank - 1; axis >= 0; --axis, ++rank) {
    if (section->dim[axis].extent < 0) {
      return mfy_fail(MFY_ERROR_INVALID_ARGUMENT, "the array is of assumed size; pass a section with both its bounds");
    }
    shape[rank] = (uint64_t)section->dim[axis].extent;
    strides[rank] = section->dim[axis].sm;
  }
  shape[rank] = section->elem_len;
  strides[rank++] = 1;
  const mfy_status status = mfy_layout_strided(byte, rank, shape, strides, spread);
  return status != MFY_OK ? status : mfy_layout_dense(byte, rank, shape, MFY_ORDER_ROW_MAJOR, dense);
}

/* A new reference to the device's side of all that the section reaches. */
static mfy_status find(mfy_stream* stream, const CFI_cdesc_t* section, const mfy_layout* spread, mfy_buffer* mapped) {
  if (!section->base_addr) return mfy_fail(MFY_ERROR_INVALID_ARGUMENT, "the array is not allocated");
  mfy_device* device = NULL;
  mfy_status status = mfy_stream_get_device(stream, &device);
  if (status == MFY_OK)
    status = mfy_find_import(device, (char*)section->base_addr - spread->offset, spread->storage_bytes, mapped);
  if (status != MFY_OK || mapped->allocation) return status;
  return mfy_fail(MFY_ERROR_NOT_FOUND,
                  "the section is not inside an array that is mapped to the stream's device; call mfy_map_array first, "
                  "and use no vector subscript");
}

mfy_status mfy_fortran_copy_section(mfy_stream* stream, const CFI_cdesc_t* section, mfy_buffer buffer, bool packs,
                                    mfy_transfer* transfer) {
  mfy_layout spread = {0};
  mfy_layout dense = {0};
  mfy_status status = describe(section, &spread, &dense);
  if (status != MFY_OK) return status;
  if (dense.storage_bytes != buffer.size) {
    char message[256];
    snprintf(message, sizeof message, "the section has %" PRIu64 " bytes, and the buffer %" PRIu64 "; take a slice",
             dense.storage_bytes, buffer.size);
    return mfy_fail(MFY_ERROR_SIZE_MISMATCH, message);
  }
  if (buffer.size == 0) return mfy_copy(stream, buffer, buffer, NULL, transfer);
  mfy_buffer mapped = {NULL, 0, 0};
  mfy_tensor* in_array = NULL;
  mfy_tensor* in_buffer = NULL;
  status = find(stream, section, &spread, &mapped);
  if (status == MFY_OK) status = mfy_tensor_create(mapped, &spread, &in_array);
  if (status == MFY_OK) status = mfy_tensor_create(buffer, &dense, &in_buffer);
  if (status == MFY_OK) {
    status = mfy_tensor_copy(stream, packs ? in_array : in_buffer, packs ? in_buffer : in_array, NULL, transfer);
  }
  mfy_tensor_release(in_buffer);
  mfy_tensor_release(in_array);
  mfy_buffer_release(mapped);
  return status;
}
