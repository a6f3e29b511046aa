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

/// Each checks every request before it allocates or writes anything.
Transfer load(Stream& stream, const TensorFile& file, std::span<LoadRequest> requests, const FileOptions& options);
Ref<Request> start_load(Stream& stream, TensorFile& file, std::span<LoadRequest> requests, const FileOptions& options);

/// Makes the same checks, and gives what each request would allocate.
std::vector<Size> bytes_to_allocate(Stream& stream, const TensorFile& file, std::span<LoadRequest> requests,
                                    const FileOptions& options);

}  // namespace mfy
