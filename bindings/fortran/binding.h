/* The part of the Fortran module that is in C: what needs an array's descriptor, a lock or a thread's own variable.
 * scripts/check_fortran.py holds the module's interfaces and types to these. */
#ifndef MEMFERRY_FORTRAN_BINDING_H
#define MEMFERRY_FORTRAN_BINDING_H

#include <ISO_Fortran_binding.h>
#include <memferry/memferry.h>

/* objections.c. An argument that the module finds wrong is replaced by one that the C API refuses, and the call is made
 * all the same, so that other ranks hear of it. The objection then takes the place of the C API's own message. */

/** Only a call's first objection is kept. Returns `status`. */
mfy_status mfy_fortran_object(mfy_status status, const char* message);
__attribute__((format(printf, 2, 3))) mfy_status mfy_fortran_objectf(mfy_status status, const char* format, ...);
/** Ends a call: gives the objection, which is forgotten, or else `status`. */
mfy_status mfy_fortran_outcome(mfy_status status);

/* tickets.c. Each reference that a Fortran variable holds has a number that is never used again, and assignment copies
 * it. So a copy knows when its reference is gone. 0 stands for a handle that the user made in C, and is always live. */

int64_t mfy_fortran_new_ticket(void);
bool mfy_fortran_is_live(int64_t ticket);
/** Returns whether it was live. */
bool mfy_fortran_end_ticket(int64_t ticket);

/* elements.c */

enum {
  MFY_FORTRAN_UNTYPED = -1, /* records, text, and what is not known */
  MFY_FORTRAN_OTHER = -2    /* logicals, and the kinds of number that C lacks */
};

/** What is known of the elements of an array or a buffer. */
typedef struct mfy_fortran_element {
  int64_t size; /* 0 if unknown */
  int32_t code; /* MFY_DTYPE_INT, _FLOAT or _COMPLEX, or one of those */
} mfy_fortran_element;

/** A contiguous array. One that was objected to has a size of -1. */
typedef struct mfy_fortran_bytes {
  void* data;
  int64_t size;
  mfy_fortran_element element;
} mfy_fortran_bytes;

#define MFY_FORTRAN_BUFFER_MARK INT64_C(7885636482918213991)

/** The module's mfy_buffer. */
typedef struct mfy_fortran_buffer {
  mfy_buffer c_handle;
  int64_t ticket; /* of its own reference, or of the one that it borrows */
  int64_t mark;   /* tells it from a user's variable, where a procedure takes either */
  mfy_fortran_element element;
  bool is_counted;
} mfy_fortran_buffer;

mfy_fortran_element mfy_fortran_element_of(const CFI_cdesc_t* array);
/** Whether it has no gaps, or no elements. gfortran's is_contiguous refuses sections such as a(2:4, j:j). */
bool mfy_fortran_is_contiguous(const CFI_cdesc_t* array);
/** Objects to an array that is not allocated, or of assumed size. */
bool mfy_fortran_has_bounds(const CFI_cdesc_t* array);
/** Also objects to gaps. */
mfy_fortran_bytes mfy_fortran_bytes_of(const CFI_cdesc_t* array);
/** A list of integers of any kind. Anything else is objected to, and read as -1. */
void mfy_fortran_read_counts(const CFI_cdesc_t* list, int64_t* counts);
/** Objects unless elements that are `given` may be copied to or from those that are `held`. */
bool mfy_fortran_may_copy(mfy_fortran_element held, mfy_fortran_element given);
/** Objects unless `held` elements may be taken for numbers of that type. */
bool mfy_fortran_may_take_as(mfy_fortran_element held, mfy_fortran_element given);
/** Objects unless that value, repeated, gives `held` elements what it says. A zero becomes one byte. */
bool mfy_fortran_may_fill(mfy_fortran_element held, mfy_fortran_bytes* value);

/* mapped_arrays.c */

mfy_status mfy_fortran_map(mfy_device* device, mfy_fortran_bytes array, mfy_sharing sharing, mfy_pin_home pin_home,
                           bool skip_upload);
mfy_status mfy_fortran_unmap(mfy_device* device, mfy_fortran_bytes array);
/** Objects if it is not inside one mapped array. `buffer` borrows the mapping's reference. */
mfy_status mfy_fortran_find(mfy_device* device, mfy_fortran_bytes array, mfy_fortran_buffer* buffer);

/* operands.c. An operand is an mfy_buffer, or the device's side of any section of a mapped array. */

/** Objects if it is stale. */
mfy_buffer mfy_fortran_handle_of(const mfy_fortran_buffer* buffer);
mfy_status mfy_fortran_update(mfy_stream* stream, const CFI_cdesc_t* section, bool to_device, bool waits,
                              mfy_transfer* transfer);
mfy_status mfy_fortran_copy_section(mfy_stream* stream, const CFI_cdesc_t* section, const mfy_fortran_buffer* dense,
                                    bool packs, mfy_transfer* transfer);
mfy_status mfy_fortran_fill(mfy_stream* stream, const CFI_cdesc_t* destination, mfy_fortran_bytes value);
/** These two start the operation if there is a `request` to fill in, and otherwise finish it. */
mfy_status mfy_fortran_message(mfy_team* team, mfy_stream* stream, bool sends, const CFI_cdesc_t* given, int32_t peer,
                               const int32_t* tag, mfy_transfer* transfer, mfy_request** request);
mfy_status mfy_fortran_all_reduce(mfy_team* team, mfy_stream* stream, const CFI_cdesc_t* values, mfy_dtype dtype,
                                  mfy_reduction reduction, mfy_transfer* transfer, mfy_request** request);
mfy_status mfy_fortran_exchange(mfy_team* team, mfy_stream* stream, const CFI_cdesc_t* source, int32_t to,
                                const CFI_cdesc_t* destination, int32_t from, const int32_t* tag,
                                mfy_transfer* transfer);

/* mpi_handles.c: the MPI adapter, with Fortran's handles. */

mfy_status mfy_fortran_mpi_open_device(int comm, const char* name, mfy_device** device);
/** If one rank has an objection, all fail. */
mfy_status mfy_fortran_mpi_team_create(int comm, mfy_device* device, bool cuda_aware, bool hip_aware, mfy_team** team);
mfy_status mfy_fortran_mpi_window(mfy_team* team, mfy_buffer buffer, int rank, int* window, int64_t* displacement);

#endif
