/* What the descriptor of a Fortran array says of its elements, and which elements go together. */
#include <inttypes.h>
#include <stdio.h>

#include "binding.h"

static int32_t code_of(CFI_type_t type) {
  if (type == CFI_type_float || type == CFI_type_double) return MFY_DTYPE_FLOAT;
  if (type == CFI_type_float_Complex || type == CFI_type_double_Complex) return MFY_DTYPE_COMPLEX;
  if (type == CFI_type_int8_t || type == CFI_type_int16_t || type == CFI_type_int32_t || type == CFI_type_int64_t) {
    return MFY_DTYPE_INT;
  }
  return type == CFI_type_struct || type == CFI_type_char || type == CFI_type_other ? MFY_FORTRAN_UNTYPED
                                                                                    : MFY_FORTRAN_OTHER;
}

mfy_fortran_element mfy_fortran_element_of(const CFI_cdesc_t* array) {
  return (mfy_fortran_element){(int64_t)array->elem_len, code_of(array->type)};
}

static bool is_empty(const CFI_cdesc_t* array) {
  for (int axis = 0; axis < array->rank; ++axis) {
    if (array->dim[axis].extent == 0) return true;
  }
  return false;
}

/* The first dimension along which there are gaps, or the rank. `bytes` is the size of those before it. */
static int first_gaps(const CFI_cdesc_t* array, ptrdiff_t* bytes) {
  *bytes = (ptrdiff_t)array->elem_len;
  int axis = 0;
  for (; axis < array->rank && (array->dim[axis].extent <= 1 || array->dim[axis].sm == *bytes); ++axis) {
    *bytes *= array->dim[axis].extent;
  }
  return axis;
}

bool mfy_fortran_is_contiguous(const CFI_cdesc_t* array) {
  ptrdiff_t bytes = 0;
  return is_empty(array) || first_gaps(array, &bytes) == array->rank;
}

bool mfy_fortran_has_bounds(const CFI_cdesc_t* array) {
  if (array->base_addr && (array->rank < 1 || array->dim[array->rank - 1].extent >= 0)) return true;
  mfy_fortran_object(MFY_ERROR_INVALID_ARGUMENT,
                     array->base_addr ? "the array is of assumed size; pass a section with both its bounds"
                                      : "the array is not allocated");
  return false;
}

mfy_fortran_bytes mfy_fortran_bytes_of(const CFI_cdesc_t* array) {
  const mfy_fortran_element element = mfy_fortran_element_of(array);
  if (is_empty(array)) return (mfy_fortran_bytes){NULL, 0, element};
  if (mfy_fortran_has_bounds(array)) {
    ptrdiff_t bytes = 0;
    const int axis = first_gaps(array, &bytes);
    if (axis == array->rank) return (mfy_fortran_bytes){array->base_addr, bytes, element};
    mfy_fortran_objectf(MFY_ERROR_INVALID_ARGUMENT,
                        "the array is not contiguous: along dimension %d its elements are %td bytes apart, not %td; "
                        "pass a contiguous section, or copy it to an array of its own",
                        axis + 1, array->dim[axis].sm, bytes);
  }
  return (mfy_fortran_bytes){NULL, -1, element};
}

void mfy_fortran_read_counts(const CFI_cdesc_t* list, int64_t* counts) {
  const int64_t size = code_of(list->type) == MFY_DTYPE_INT ? (int64_t)list->elem_len : 0;
  for (ptrdiff_t i = 0; i < list->dim[0].extent; ++i) {
    const void* const at = (const char*)list->base_addr + i * list->dim[0].sm;
    switch (size) {
      case 1: counts[i] = *(const int8_t*)at; break; /* NOLINT(bugprone-signed-char-misuse): it is a number */
      case 2: counts[i] = *(const int16_t*)at; break;
      case 4: counts[i] = *(const int32_t*)at; break;
      case 8: counts[i] = *(const int64_t*)at; break;
      default:
        counts[i] = -1;
        mfy_fortran_object(MFY_ERROR_INVALID_ARGUMENT, "a size, a count or an index is not an integer");
    }
  }
}

/* A complex number is two reals. */
static mfy_fortran_element part_of(mfy_fortran_element element) {
  return element.code == MFY_DTYPE_COMPLEX ? (mfy_fortran_element){element.size / 2, MFY_DTYPE_FLOAT} : element;
}

/* Integers of one byte stand for raw bytes. */
static bool is_number(mfy_fortran_element element) { return element.code != MFY_FORTRAN_UNTYPED && element.size > 1; }

static bool refuse(mfy_fortran_element held, mfy_fortran_element given) {
  const mfy_fortran_element both[] = {held, given};
  char names[2][32];
  for (int i = 0; i < 2; ++i) {
    const int32_t code = both[i].code;
    const char* const type = code == MFY_DTYPE_INT ? "integer" : code == MFY_DTYPE_FLOAT ? "real" : "complex";
    if (code < 0) {
      snprintf(names[i], sizeof names[i], "%sof %" PRId64 " bytes", code == MFY_FORTRAN_OTHER ? "a type " : "",
               both[i].size);
    } else {
      snprintf(names[i], sizeof names[i], "%s(%" PRId64 ")", type, part_of(both[i]).size);
    }
  }
  mfy_fortran_objectf(MFY_ERROR_INVALID_ARGUMENT,
                      "the elements are %s, and are given or taken as %s; nothing is converted, so use their own kind",
                      names[0], names[1]);
  return false;
}

bool mfy_fortran_may_copy(mfy_fortran_element held, mfy_fortran_element given) {
  if (!is_number(held) || !is_number(given)) return true;
  return (part_of(held).code == part_of(given).code && part_of(held).size == part_of(given).size) ||
         refuse(held, given);
}

bool mfy_fortran_may_take_as(mfy_fortran_element held, mfy_fortran_element given) {
  /* The sizes of Fortran's usual kinds. An element of any other is taken for a record, or for a count of bytes. */
  const bool is_one_number = held.size == 4 || held.size == 8;
  const bool is_odd =
      is_number(held) ? given.size == 1 : is_one_number && held.size != given.size && held.size != part_of(given).size;
  return is_odd ? refuse(held, given) : mfy_fortran_may_copy(held, given);
}

bool mfy_fortran_may_fill(mfy_fortran_element held, mfy_fortran_bytes* value) {
  const unsigned char* const bytes = value->data;
  int64_t zeros = 0;
  while (zeros < value->size && bytes[zeros] == 0) ++zeros;
  if (zeros == value->size && zeros > 0) value->size = 1; /* zero is the same in every kind */
  if (value->size <= 1 || !is_number(value->element)) return true;
  if (is_number(held) && (value->size % held.size != 0 || value->element.size > held.size)) {
    return refuse(held, value->element);
  }
  const bool is_scalar = value->size == value->element.size;
  return is_scalar ? mfy_fortran_may_take_as(held, value->element) : mfy_fortran_may_copy(held, value->element);
}
