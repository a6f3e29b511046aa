/* The calls that take a section with gaps, and those that take either a section or a buffer. */
#include <inttypes.h>

#include "binding.h"

static const mfy_buffer refused = {NULL, 0, 1};
static const mfy_dtype byte = {MFY_DTYPE_UINT, 8, 1};

typedef struct {
  mfy_buffer buffer; /* all that it reaches; it holds no reference */
  mfy_fortran_element element;
  bool has_gaps;
  /* In array element order, which is row-major once the dimensions are reversed. One more axis is an element's bytes.
   */
  uint32_t rank;
  uint64_t shape[CFI_MAX_RANK + 1];
  int64_t strides[CFI_MAX_RANK + 1];
} operand;

mfy_buffer mfy_fortran_handle_of(const mfy_fortran_buffer* buffer) {
  if (mfy_fortran_is_live(buffer->ticket)) return buffer->c_handle;
  mfy_fortran_object(MFY_ERROR_NOT_FOUND,
                     "the buffer is stale: the variable that it was assigned or cut from has been released or filled "
                     "in again, or its array has been unmapped");
  return refused;
}

static operand whole(mfy_buffer buffer, mfy_fortran_element element) {
  return (operand){buffer, element, false, 0, {buffer.size}, {1}};
}

static mfy_buffer find(mfy_stream* stream, mfy_fortran_bytes reach) {
  mfy_device* device = NULL;
  mfy_fortran_buffer found = {0};
  if (mfy_stream_get_device(stream, &device) != MFY_OK) return refused;
  return mfy_fortran_find(device, reach, &found) == MFY_OK ? found.c_handle : refused;
}

static operand section_of(mfy_stream* stream, const CFI_cdesc_t* section) {
  const mfy_fortran_element element = mfy_fortran_element_of(section);
  if (mfy_fortran_is_contiguous(section)) return whole(find(stream, mfy_fortran_bytes_of(section)), element);
  if (!mfy_fortran_has_bounds(section)) return whole(refused, element);
  operand made = {.element = element, .has_gaps = true};
  mfy_fortran_bytes reach = {section->base_addr, element.size, element};
  for (int axis = section->rank - 1; axis >= 0; --axis, ++made.rank) {
    const CFI_dim_t along = section->dim[axis];
    const ptrdiff_t length = (along.extent - 1) * along.sm;
    made.shape[made.rank] = (uint64_t)along.extent;
    made.strides[made.rank] = along.sm;
    reach.size += length < 0 ? -length : length;
    if (length < 0) reach.data = (char*)reach.data + length;
  }
  made.shape[made.rank] = section->elem_len;
  made.strides[made.rank] = 1;
  made.buffer = find(stream, reach);
  return made.buffer.allocation ? made : whole(refused, element);
}

static operand operand_of(mfy_stream* stream, const CFI_cdesc_t* given) {
  const mfy_fortran_buffer* const buffer = given->base_addr;
  const bool is_buffer =
      given->rank == 0 && given->elem_len == sizeof *buffer && buffer && buffer->mark == MFY_FORTRAN_BUFFER_MARK;
  return is_buffer ? whole(mfy_fortran_handle_of(buffer), buffer->element) : section_of(stream, given);
}

/* Points into `given`. */
static mfy_array bytes_in(const operand* given) {
  return (mfy_array){NULL, given->buffer, NULL, byte, given->rank + 1, given->shape, given->strides};
}

static mfy_status update_section(mfy_stream* stream, const operand* section, bool to_device, mfy_transfer* transfer) {
  if (!section->has_gaps) return (to_device ? mfy_publish : mfy_fetch)(stream, section->buffer, transfer);
  mfy_layout layout = {0};
  mfy_tensor* tensor = NULL;
  mfy_status status = mfy_layout_strided(byte, section->rank + 1, section->shape, section->strides, &layout);
  if (status == MFY_OK) status = mfy_tensor_create(section->buffer, &layout, &tensor);
  if (status == MFY_OK) status = (to_device ? mfy_tensor_publish : mfy_tensor_fetch)(stream, tensor, transfer);
  mfy_tensor_release(tensor);
  return status;
}

mfy_status mfy_fortran_update(mfy_stream* stream, const CFI_cdesc_t* section, bool to_device, bool waits,
                              mfy_transfer* transfer) {
  const operand found = section_of(stream, section);
  const mfy_status status = update_section(stream, &found, to_device, transfer);
  return status == MFY_OK && waits ? mfy_stream_sync(stream) : status;
}

mfy_status mfy_fortran_copy_section(mfy_stream* stream, const CFI_cdesc_t* section, const mfy_fortran_buffer* dense,
                                    bool packs, mfy_transfer* transfer) {
  const operand found = section_of(stream, section);
  const mfy_array in_section = bytes_in(&found);
  const mfy_array in_buffer = {NULL, mfy_fortran_handle_of(dense), NULL, byte, in_section.rank, found.shape, NULL};
  uint64_t size = 1;
  for (uint32_t axis = 0; axis < in_section.rank; ++axis) size *= found.shape[axis];
  if (!mfy_fortran_may_copy(dense->element, found.element)) return MFY_ERROR_INVALID_ARGUMENT;
  if (size != in_buffer.buffer.size) {
    return mfy_fortran_objectf(MFY_ERROR_SIZE_MISMATCH,
                               "the section has %" PRIu64 " bytes, and the buffer %" PRIu64 "; take a slice", size,
                               in_buffer.buffer.size);
  }
  const mfy_pair pair = {packs ? in_section : in_buffer, packs ? in_buffer : in_section};
  return mfy_copy_many(stream, &pair, 1, NULL, transfer);
}

mfy_status mfy_fortran_fill(mfy_stream* stream, const CFI_cdesc_t* destination, mfy_fortran_bytes value) {
  const operand found = operand_of(stream, destination);
  if (value.size < 0 || !mfy_fortran_may_fill(found.element, &value)) return MFY_ERROR_INVALID_ARGUMENT;
  if (!found.has_gaps) return mfy_fill(stream, found.buffer, value.data, (uint64_t)value.size);
  unsigned char element[128];
  const int64_t size = found.element.size;
  if (value.size == 0 || size > (int64_t)sizeof element || size % value.size != 0) {
    return mfy_fortran_object(MFY_ERROR_SIZE_MISMATCH,
                              "a section with gaps is filled with one of its own elements, of up to 128 bytes");
  }
  for (int64_t i = 0; i < size; ++i) element[i] = ((const unsigned char*)value.data)[i % value.size];
  const mfy_array array = {NULL,       found.buffer, NULL,         {MFY_DTYPE_UINT, 8, (uint16_t)size},
                           found.rank, found.shape,  found.strides};
  return mfy_fill_array(stream, &array, element, (uint64_t)size);
}

static mfy_message_options tagged(const int32_t* tag) {
  return (mfy_message_options){.struct_size = sizeof(mfy_message_options), .tag = tag ? *tag : 0};
}

mfy_status mfy_fortran_message(mfy_team* team, mfy_stream* stream, bool sends, const CFI_cdesc_t* given, int32_t peer,
                               const int32_t* tag, mfy_transfer* transfer, mfy_request** request) {
  const operand found = operand_of(stream, given);
  const mfy_array array = bytes_in(&found);
  const mfy_message_options options = tagged(tag);
  if (!request) return (sends ? mfy_send_array : mfy_receive_array)(team, stream, &array, peer, &options, transfer);
  return (sends ? mfy_start_send_array : mfy_start_receive_array)(team, stream, &array, peer, &options, request);
}

mfy_status mfy_fortran_exchange(mfy_team* team, mfy_stream* stream, const CFI_cdesc_t* source, int32_t to,
                                const CFI_cdesc_t* destination, int32_t from, const int32_t* tag,
                                mfy_transfer* transfer) {
  const operand found[] = {operand_of(stream, source), operand_of(stream, destination)};
  const mfy_array arrays[] = {bytes_in(&found[0]), bytes_in(&found[1])};
  const mfy_message_options options = tagged(tag);
  return mfy_exchange_arrays(team, stream, &arrays[0], to, &arrays[1], from, &options, transfer);
}

mfy_status mfy_fortran_all_reduce(mfy_team* team, mfy_stream* stream, const CFI_cdesc_t* values, mfy_dtype dtype,
                                  mfy_reduction reduction, mfy_transfer* transfer, mfy_request** request) {
  operand found = operand_of(stream, values);
  const mfy_fortran_element number = {dtype.bits / 8, dtype.code == MFY_DTYPE_UINT ? MFY_DTYPE_INT : dtype.code};
  if (!mfy_fortran_may_take_as(found.element, number)) found = whole(refused, number);
  if (found.has_gaps && (number.size == 0 || found.element.size % number.size != 0)) {
    mfy_fortran_object(MFY_ERROR_INVALID_ARGUMENT,
                       "each element of a section with gaps must hold whole numbers of the type");
    found = whole(refused, number);
  }
  if (found.has_gaps) {
    found.shape[found.rank] /= (uint64_t)number.size;
    found.strides[found.rank] = number.size;
    mfy_array array = bytes_in(&found);
    array.dtype = dtype;
    return request ? mfy_start_all_reduce_array(team, stream, &array, reduction, NULL, request)
                   : mfy_all_reduce_array(team, stream, &array, reduction, NULL, transfer);
  }
  return request ? mfy_start_all_reduce(team, stream, found.buffer, dtype, reduction, NULL, request)
                 : mfy_all_reduce(team, stream, found.buffer, dtype, reduction, NULL, transfer);
}
