/* Tensors in .npy, safetensors and GGUF files: listing, loading and saving them. memferry/c/file.h has the options. */
#ifndef MEMFERRY_C_TENSOR_FILE_H
#define MEMFERRY_C_TENSOR_FILE_H

#include <memferry/c/file.h>
#include <memferry/c/tensor.h>

MFY_BEGIN

/** UTF-8, which may hold zero bytes. Text that memferry gives you also has one after its end. */
typedef struct mfy_text {
  const char* data;
  uint64_t size;
} mfy_text;

/** Writes `text` with backslash escapes for whatever could mislead a terminal or its reader, as names from a file may.
 *  Like snprintf, it cuts the result to fit, ends it with a zero byte, and returns its whole length. */
MFY_API uint64_t mfy_escape(mfy_text text, char* output, uint64_t capacity);

typedef int32_t mfy_format;
enum { MFY_FORMAT_RAW = 0, MFY_FORMAT_NPY = 1, MFY_FORMAT_SAFETENSORS = 2, MFY_FORMAT_GGUF = 3 };

/** "raw", "npy", "safetensors" or "gguf". */
MFY_API const char* mfy_format_name(mfy_format format);

#define MFY_DETECT_BYTES 65536

/** The format of a file, from its first MFY_DETECT_BYTES bytes, or all if it has fewer. MFY_FORMAT_RAW if it claims
 *  none. Fails with MFY_ERROR_BAD_FORMAT if only its `name` claims one, or if it is a pickle, a zip archive, an HTML
 *  page or a Git LFS pointer. */
MFY_API mfy_status mfy_detect_format(const char* name, const void* start, uint64_t size, mfy_format* format);

/** The checked headers of a file, or of all the shards of a model. It keeps the files open, and never changes. */
typedef struct mfy_tensor_file mfy_tensor_file;

/** `path` is a .npy, safetensors or GGUF file, the index of a sharded model, or a model's folder. Reads only headers,
 * and needs no device. Fails with MFY_ERROR_NOT_FOUND, MFY_ERROR_IO or MFY_ERROR_BAD_FORMAT. */
MFY_API mfy_status mfy_tensor_file_open(const char* path, mfy_tensor_file** file);
/** The model of a folder that has that variant in its name, such as "fp16". */
MFY_API mfy_status mfy_tensor_file_open_variant(const char* path, const char* variant, mfy_tensor_file** file);

/** A whole .npy file that lies within another file. */
typedef struct mfy_member {
  mfy_text name;
  uint64_t offset;
  uint64_t size;
} mfy_member;

/** Opens members of an archive, such as a .npz or a tar file, as tensors by name. `name` stands for the path in
 * messages and entries. */
MFY_API mfy_status mfy_tensor_file_open_members(const char* path, const char* name, const mfy_member* members,
                                                uint64_t count, mfy_tensor_file** file);
MFY_API void mfy_tensor_file_retain(mfy_tensor_file* file);
/** Loaded tensors do not depend on the file. */
MFY_API void mfy_tensor_file_release(mfy_tensor_file* file);

typedef struct mfy_tensor_file_info {
  uint64_t struct_size;
  uint64_t entry_count;
  uint64_t metadata_count;
  uint64_t shard_count; /* 1 for a single file */
  uint64_t size;        /* of all its tensors */
  mfy_format format;
  uint8_t reserved[4];
  uint64_t stamp; /* of its files' sizes and times of modification, to tell whether another process has the same */
} mfy_tensor_file_info;

MFY_API mfy_status mfy_tensor_file_get_info(mfy_tensor_file* file, mfy_tensor_file_info* info);

/** One tensor as it is stored. The pointers are valid while the file has a reference. */
typedef struct mfy_entry {
  uint64_t struct_size;
  mfy_text name; /* empty in a .npy file */
  const uint64_t* shape;
  uint64_t rank;
  const char* path; /* of the file or shard that holds it */
  uint64_t offset;  /* of its bytes there */
  uint64_t size;
  mfy_dtype dtype;
  mfy_order order;
  bool big_endian; /* it is swapped as it loads */
  uint8_t reserved[7];
  /** Empty unless it loads as bytes. Then it is the quantisation, such as "Q4_K", or NumPy's descr of an element. */
  mfy_text stored_type;
  uint64_t row_elements; /* if it is quantised, the logical length of the last axis, which `shape` counts in bytes */
} mfy_entry;

/** Entries are numbered in the order of their bytes, shard after shard. */
MFY_API mfy_status mfy_tensor_file_get_entry(mfy_tensor_file* file, uint64_t index, mfy_entry* entry);
/** Fails with MFY_ERROR_NOT_FOUND. */
MFY_API mfy_status mfy_tensor_file_find(mfy_tensor_file* file, mfy_text name, uint64_t* index);

typedef struct mfy_metadata {
  mfy_text key;
  mfy_text value;
} mfy_metadata;

/** In the order of the keys. A number is given in decimal, and an array as a summary. The text is valid while the file
 * has a reference. */
MFY_API mfy_status mfy_tensor_file_get_metadata(mfy_tensor_file* file, uint64_t index, mfy_metadata* metadata);

typedef int32_t mfy_value_kind;
enum { MFY_VALUE_TEXT = 0, MFY_VALUE_NUMBER = 1, MFY_VALUE_NUMBERS = 2, MFY_VALUE_LIST = 3 };

/** `data` points to `count` characters, to `count` numbers of `dtype`, or to a list of `count` more values. */
typedef struct mfy_value {
  mfy_value_kind kind;
  mfy_dtype dtype;
  uint64_t count;
  const void* data;
} mfy_value;

/** The same metadata with its type. Only GGUF has any but text. */
MFY_API mfy_status mfy_tensor_file_get_value(mfy_tensor_file* file, uint64_t index, mfy_value* value);

/** `count` indices of an axis, from `start`. */
typedef struct mfy_axis_slice {
  uint64_t axis;
  uint64_t start;
  uint64_t count;
} mfy_axis_slice;

typedef struct mfy_load_request {
  uint64_t index;               /* of the entry */
  const mfy_axis_slice* slices; /* to load only that part; each applies to the result of those before it */
  uint64_t slice_count;
  mfy_tensor* into; /* of that shape and type, in any layout; null for a new dense tensor in the file's order */
} mfy_load_request;

/** Loads in stream order, and returns when the files have been read. Null `requests` stand for the first `count`
 *  entries. `tensors` receives a new reference for each request, and may be null if each has `into`. New tensors are
 *  aligned for the device. A load that fails leaves nothing allocated, but may have written parts of an `into`.
 *  Requests may have the very same `into` if the file has the same values for them, as for tied weights. */
MFY_API mfy_status mfy_load(mfy_stream* stream, mfy_tensor_file* file, const mfy_load_request* requests, uint64_t count,
                            const mfy_file_options* options, mfy_tensor** tensors, mfy_transfer* transfer);

/** The same in the background. It gives the tensors at once, to be left alone until the request has finished. */
MFY_API mfy_status mfy_start_load(mfy_stream* stream, mfy_tensor_file* file, const mfy_load_request* requests,
                                  uint64_t count, const mfy_file_options* options, mfy_tensor** tensors,
                                  mfy_request** request);

/** Loads one tensor after another, and reads ahead. It is for one thread at a time. */
typedef struct mfy_tensor_iterator mfy_tensor_iterator;

/** Checks every request, and begins. What it has read ahead and the tensor that it gave last are at most `window_bytes`
 *  together, unless that and the next one alone are more. */
MFY_API mfy_status mfy_iterate(mfy_stream* stream, mfy_tensor_file* file, const mfy_load_request* requests,
                               uint64_t count, uint64_t window_bytes, const mfy_file_options* options,
                               mfy_tensor_iterator** iterator);
/** Waits for the tensor of the next request, which any stream may then use. Gives null after the last. */
MFY_API mfy_status mfy_tensor_iterator_next(mfy_tensor_iterator* iterator, mfy_tensor** tensor);
MFY_API void mfy_tensor_iterator_retain(mfy_tensor_iterator* iterator);
/** The last release stops what it has begun, and frees that. */
MFY_API void mfy_tensor_iterator_release(mfy_tensor_iterator* iterator);

typedef struct mfy_named_tensor {
  mfy_text name;
  mfy_tensor* tensor;
} mfy_named_tensor;

/* A save takes tensors in any layout, and waits and replaces its file as mfy_write_file does. It fails with
 * MFY_ERROR_UNSUPPORTED for an element type that the format lacks. With `max_shard_bytes`, `path` is a folder,
 * which a failure or a kill leaves as the old model or the new. */

MFY_API mfy_status mfy_save_npy(mfy_stream* stream, const char* path, mfy_tensor* tensor,
                                const mfy_file_options* options, mfy_transfer* transfer);
MFY_API mfy_status mfy_save_safetensors(mfy_stream* stream, const char* path, const mfy_named_tensor* tensors,
                                        uint64_t count, const mfy_metadata* metadata, uint64_t metadata_count,
                                        const mfy_file_options* options, mfy_transfer* transfer);

/* The same in the background. Each returns when it has read the tensors, which may then be changed. What does not fit
 * its snapshot has been written by then. Saves to one path finish in the order that they began. */

MFY_API mfy_status mfy_start_save_npy(mfy_stream* stream, const char* path, mfy_tensor* tensor,
                                      const mfy_file_options* options, mfy_request** request);
MFY_API mfy_status mfy_start_save_safetensors(mfy_stream* stream, const char* path, const mfy_named_tensor* tensors,
                                              uint64_t count, const mfy_metadata* metadata, uint64_t metadata_count,
                                              const mfy_file_options* options, mfy_request** request);

MFY_END

#endif
