/* Your own host memory as a buffer, pinned or borrowed. */
#ifndef MEMFERRY_C_PIN_H
#define MEMFERRY_C_PIN_H

#include <memferry/c/buffer.h>

MFY_BEGIN

typedef struct mfy_pin_options {
  uint64_t struct_size;
  mfy_owner owner;     /* with one, the last release does not wait for queued work */
  bool read_only;      /* memory that is mapped read-only gives a read-only buffer in any case */
  bool require_locked; /* fail with MFY_ERROR_UNSUPPORTED rather than go unlocked */
  bool foreign;        /* you have pinned it yourself: enter it until the release, and neither lock nor unlock it */
  uint8_t reserved[5];
} mfy_pin_options;

/** Page-locks memory while the buffer has references, so that copies on it are fast and asynchronous. Pins may nest and
 *  overlap. A registration stays whole until the last pin that touches it is gone, and the memory under it must stay
 *  mapped that long. Where the system will not lock, the buffer works as a borrowed one and mfy_find_pinned says why.
 */
MFY_API mfy_status mfy_pin(mfy_device* device, const void* data, uint64_t size, const mfy_pin_options* options,
                           mfy_buffer* buffer);

typedef struct mfy_pin_info {
  uint64_t struct_size;
  void* base; /* of the registration or the pinned allocation */
  uint64_t size;
  uint64_t device_address;  /* where a kernel finds the address that was asked about; 0 if nowhere */
  uint64_t users;           /* pins and allocations that have a handle */
  const char* why_unlocked; /* static text; null if it is locked */
  bool foreign;             /* somebody else pinned it */
  bool locked;
  bool read_only;
  uint8_t reserved[5];
} mfy_pin_info;

/** Looks up any address among all that is pinned for the device's driver. `info` is written only if it is found. */
MFY_API mfy_status mfy_find_pinned(mfy_device* device, const void* address, bool* found, mfy_pin_info* info);

typedef struct mfy_borrow_options {
  uint64_t struct_size;
  mfy_owner owner;
  bool read_only;
  uint8_t reserved[7];
} mfy_borrow_options;

/** Makes a buffer of memory without pinning it. Its last release waits for its queued work, unless it has an owner. */
MFY_API mfy_status mfy_borrow(mfy_device* device, const void* data, uint64_t size, const mfy_borrow_options* options,
                              mfy_buffer* buffer);

MFY_END

#endif
