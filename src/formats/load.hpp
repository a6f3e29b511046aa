// From the entries of an open file to tensors.
#pragma once

#include "formats/tensor_file.hpp"
#include "tensor/tensor.hpp"
#include "transfer/file/file_call.hpp"

namespace mfy {

struct AxisSlice {
  Size axis;
  Size start;
  Size count;
};

struct LoadRequest {
  Size index = 0;
  std::vector<AxisSlice> slices{};
  Ref<Tensor> tensor{};  // the one to load into; if there is none, the load puts a new one here
};

/// Checks every request before it allocates or writes anything.
Transfer load(Stream& stream, const TensorFile& file, std::span<LoadRequest> requests, const FileOptions& options);

}  // namespace mfy
