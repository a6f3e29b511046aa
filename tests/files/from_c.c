#include <memferry/memferry.h>

/* Saves two rows of "weight" as rows.npy, and twice over as twice.bin. */
mfy_status copy_rows_from_c(mfy_stream* stream) {
  mfy_tensor_file* file = NULL;
  mfy_tensor* tensor = NULL;
  const mfy_axis_slice rows = {.axis = 0, .start = 2, .count = 2};
  mfy_load_request request = {.slices = &rows, .slice_count = 1};

  mfy_status status = mfy_tensor_file_open("model.safetensors", &file);
  if (status == MFY_OK) status = mfy_tensor_file_find(file, (mfy_text){"weight", 6}, &request.index);
  if (status == MFY_OK) status = mfy_load(stream, file, &request, 1, NULL, &tensor, NULL);
  if (status == MFY_OK) status = mfy_save_npy(stream, "rows.npy", tensor, NULL, NULL);
  mfy_tensor_file_release(file);

  mfy_buffer bytes = {0};
  if (status == MFY_OK) status = mfy_tensor_get_buffer(tensor, &bytes);
  if (status == MFY_OK) status = mfy_write_file(stream, "twice.bin", (mfy_buffer[]){bytes, bytes}, 2, NULL, NULL);
  mfy_buffer_release(bytes);
  mfy_tensor_release(tensor);
  return status;
}
