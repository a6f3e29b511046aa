// From tensors in any layout to a file.
#pragma once

#include "formats/header.hpp"
#include "tensor/tensor.hpp"
#include "transfer/file/file_call.hpp"

namespace mfy {

struct NamedTensor {
  std::string_view name;
  const Tensor* tensor;
};

/// Each checks all its tensors before it creates a file.
Transfer save_npy(Stream& stream, const std::string& path, const Tensor& tensor, const FileOptions& options);
Transfer save_safetensors(Stream& stream, const std::string& path, std::vector<NamedTensor> tensors, Metadata metadata,
                          const FileOptions& options);

}  // namespace mfy
