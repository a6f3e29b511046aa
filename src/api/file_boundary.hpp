// Paths, text and the options of files at the edge of the C API.
#pragma once

#include "api/tensor_boundary.hpp"
#include "formats/tensor_iterator.hpp"

namespace mfy {

inline std::string_view text_of(mfy_text given, const char* what) {
  return {list_of(given.data, given.size, what).data(), given.size};
}
inline std::string path_of(const char* path) { return &required(path, "the path"); }

inline TensorFile& file_of(mfy_tensor_file* file) {
  return required(reinterpret_cast<TensorFile*>(file), "the tensor file");
}

inline Device& device_of(TensorIterator& iterator) { return iterator.device(); }

FileOptions options_of(const mfy_file_options* options);

}  // namespace mfy
