#include "backend/cuda/cuda_boxes.hpp"

#include "backend/cuda/cuda_memory.hpp"

namespace mfy::cuda {
namespace {

// Driver 580 has been reported to crash on a batch of 50,000 entries, and to hang on many batches in a row. So a longer
// list than this is not split, but left to plain copies.
constexpr Size longest_batch = 16 * kib;

CUdeviceptr address_of_end(CopyEnd end) { return end.place.storage ? address_at(end.place) : address_of(end.host); }

bool crosses_devices(CopyEnd from, CopyEnd to) {
  return from.place.storage && to.place.storage && context_of(from.place).get() != context_of(to.place).get();
}

/// The driver refuses a pitch that is too large, some pitches within a device, and a host range that crosses the edge
/// of a registration.
bool is_accepted(CUresult result, const char* call) {
  if (result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_NOT_SUPPORTED) return false;
  check(result, call);
  return true;
}

template <class Copy>
Copy describe(CopyEnd from, CopyEnd to, const Box& box) {
  Copy copy{};  // NOLINT(bugprone-invalid-enum-default-initialization): both are set next
  copy.srcMemoryType = from.place.storage ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
  copy.dstMemoryType = to.place.storage ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
  copy.srcHost = from.host;
  copy.dstHost = to.host;
  copy.srcDevice = address_of_end(from);
  copy.dstDevice = address_of_end(to);
  copy.srcPitch = box.row_pitch[source];
  copy.dstPitch = box.row_pitch[destination];
  copy.WidthInBytes = box.width;
  copy.Height = box.height;
  return copy;
}

}  // namespace

bool enqueue_box(CUstream stream, CopyEnd from, CopyEnd to, const Box& box) {
  if (box.height == 1 || crosses_devices(from, to)) return false;
  if (box.depth == 1) {
    const auto plane = describe<CUDA_MEMCPY2D>(from, to, box);
    return is_accepted(cu.Memcpy2DAsync(&plane, stream), "cuMemcpy2DAsync");
  }
  auto volume = describe<CUDA_MEMCPY3D>(from, to, box);
  volume.srcHeight = box.slice_pitch[source] / box.row_pitch[source];
  volume.dstHeight = box.slice_pitch[destination] / box.row_pitch[destination];
  volume.Depth = box.depth;
  return is_accepted(cu.Memcpy3DAsync(&volume, stream), "cuMemcpy3DAsync");
}

bool enqueue_batch(const Context& context, CUstream stream, CopyEnd from, CopyEnd to, const Pieces& pieces) {
  if ((!cu.MemcpyBatchAsync_12080 && !cu.MemcpyBatchAsync_13000) || !stream || stream == CU_STREAM_LEGACY ||
      pieces.size() > longest_batch || crosses_devices(from, to)) {
    return false;
  }
  // A batch has been reported to fault on registered memory whose device address is not its host address.
  if ((!from.place.storage || !to.place.storage) &&
      attribute_of(context.device(), CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) == 0) {
    return false;
  }
  const Size count = pieces.size();
  std::vector<CUdeviceptr> targets(count);
  std::vector<CUdeviceptr> origins(count);
  std::vector<std::size_t> sizes(count);
  for (Size i = 0; i < count; ++i) {
    targets[i] = address_of_end(to) + pieces[i].offset[destination];
    origins[i] = address_of_end(from) + pieces[i].offset[source];
    sizes[i] = pieces[i].bytes;
  }
  BatchAttributes attributes;
  std::size_t first = 0;
  std::size_t failed = 0;
  const auto call = [&](auto function, auto... output) {
    return function(targets.data(), origins.data(), sizes.data(), count, &attributes, &first, 1, output..., stream);
  };
  return is_accepted(
      cu.MemcpyBatchAsync_13000 ? call(cu.MemcpyBatchAsync_13000) : call(cu.MemcpyBatchAsync_12080, &failed),
      "cuMemcpyBatchAsync");
}

}  // namespace mfy::cuda
