// 2D, 3D and batched copies.
#include <cstring>

#include "address_space.hpp"
#include "call.hpp"
#include "contexts.hpp"
#include "scheduler.hpp"
#include "streams.hpp"
#include "versioned_api.hpp"

namespace cuda_double {
namespace {

// The driver may refuse a copy within a device whose pitches are not those of cuMemAllocPitch, so the double does.
constexpr std::size_t allocated_pitch = 512;
// Driver 580 has been reported to crash on a batch of 51,828 entries. Where that begins is not known.
constexpr std::size_t longest_safe_batch = 16384;

struct Extent {
  std::size_t width, height, depth;
};

/// One side of a box.
struct Pitched {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  std::size_t x, y, z, pitch, rows;

  std::size_t at(std::size_t row, std::size_t slice) const { return (slice * rows + row) * pitch; }
};

Operand operand_of(const Context& context, const Pitched& side, Extent extent, CudaDoubleAccess access) {
  require(side.type == CU_MEMORYTYPE_HOST || side.type == CU_MEMORYTYPE_DEVICE);
  require(side.pitch >= side.x + extent.width && side.rows >= side.y + extent.height);
  require(side.pitch <= static_cast<std::size_t>(attribute_of(context.device, CU_DEVICE_ATTRIBUTE_MAX_PITCH)));
  const bool is_host = side.type == CU_MEMORYTYPE_HOST;
  const std::uintptr_t start = (is_host ? reinterpret_cast<std::uintptr_t>(side.host) : side.device) + side.x;
  return copy_operand(context, start + side.at(side.y, side.z),
                      side.at(extent.height - 1, extent.depth - 1) + extent.width, is_host ? Side::host : Side::device,
                      access);
}

void copy_rows(std::byte* target, const Pitched& to, const std::byte* origin, const Pitched& from, Extent extent) {
  for (std::size_t slice = 0; slice < extent.depth; ++slice) {
    for (std::size_t row = 0; row < extent.height; ++row) {
      std::memmove(target + to.at(row, slice), origin + from.at(row, slice), extent.width);
    }
  }
}

void copy_box(const Pitched& to, Pitched from, Extent extent, CUstream handle) {
  const auto stream = stream_for_work(handle);
  if (extent.width == 0 || extent.height == 0 || extent.depth == 0) return;
  const Context& context = *stream->context;
  if (to.type == CU_MEMORYTYPE_DEVICE && from.type == CU_MEMORYTYPE_DEVICE) {
    require(to.pitch % allocated_pitch == 0 && from.pitch % allocated_pitch == 0);
  }
  const Operand target = operand_of(context, to, extent, CudaDoubleAccess::write);
  const Operand origin = operand_of(context, from, extent, CudaDoubleAccess::read);
  const bool early = driver().settings.pageable == CudaDoublePageable::early && !stream->capture;

  Command command;
  command.operands.push_back(target);
  std::vector<std::byte> staged;
  if (early && !origin.block) {
    Pitched dense = from;
    dense.pitch = extent.width;
    dense.rows = extent.height;
    staged.resize(dense.at(0, extent.depth));
    copy_rows(staged.data(), dense, origin.data, from, extent);
    from = dense;
  } else {
    command.operands.push_back(origin);
  }
  command.work = [=, staged = std::move(staged)](Command& self, CUresult) {
    copy_rows(self.operands[0].data, to, staged.empty() ? self.operands[1].data : staged.data(), from, extent);
  };
  const Mark done = submit(stream, std::move(command));
  if (!early || target.block) return;
  wait_for({done});
  require_success(context.fault);
}

void copy_batch(const CUdeviceptr* to, const CUdeviceptr* from, const size_t* sizes, size_t count,
                const BatchAttributes* attributes, const size_t* starts, size_t attribute_count, CUstream handle) {
  require(handle != nullptr && handle != CU_STREAM_LEGACY);
  const auto stream = stream_for_work(handle);
  require(!stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(to && from && sizes && attributes && starts && count != 0 && attribute_count != 0 && starts[0] == 0);
  for (size_t i = 0; i < attribute_count; ++i) {
    require(attributes[i].source_order >= 1 && attributes[i].source_order <= 3);
    require(starts[i] < count && (i == 0 || starts[i] > starts[i - 1]));
  }
  Context& context = *stream->context;
  if (count > longest_safe_batch) return fault(context, CUDA_ERROR_LAUNCH_FAILED, "a batch was too long");
  const bool has_one_address =
      attribute_of(context.device, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) != 0;
  Command command;
  for (size_t i = 0; i < count; ++i) {
    require(to[i] != 0 && from[i] != 0 && sizes[i] != 0);
    for (const auto& [address, access] :
         {std::pair(to[i], CudaDoubleAccess::write), {from[i], CudaDoubleAccess::read}}) {
      const Operand& operand =
          command.operands.emplace_back(copy_operand(context, address, sizes[i], Side::either, access));
      if (!has_one_address && operand.block && operand.block->kind == BlockKind::registered) {
        return fault(context, CUDA_ERROR_ILLEGAL_ADDRESS, "a batch was given a registered host address");
      }
    }
  }
  // The entries have no order, so the double takes the one that nobody expects.
  command.work = [](Command& self, CUresult) {
    for (size_t i = self.operands.size(); i != 0; i -= 2) {
      std::memmove(self.operands[i - 2].data, self.operands[i - 1].data, self.operands[i - 1].size);
    }
  };
  submit(stream, std::move(command));
}

}  // namespace
}  // namespace cuda_double

using namespace cuda_double;

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* c, CUstream stream) {
  return serve("cuMemcpy2DAsync", [&] {
    require(c != nullptr);
    copy_box({c->dstMemoryType, c->dstHost, c->dstDevice, c->dstXInBytes, c->dstY, 0, c->dstPitch, c->dstY + c->Height},
             {c->srcMemoryType, c->srcHost, c->srcDevice, c->srcXInBytes, c->srcY, 0, c->srcPitch, c->srcY + c->Height},
             {c->WidthInBytes, c->Height, 1}, stream);
  });
}

CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D* c, CUstream stream) {
  return serve("cuMemcpy3DAsync", [&] {
    require(c != nullptr && c->srcLOD == 0 && c->dstLOD == 0 && !c->reserved0 && !c->reserved1);
    copy_box({c->dstMemoryType, c->dstHost, c->dstDevice, c->dstXInBytes, c->dstY, c->dstZ, c->dstPitch, c->dstHeight},
             {c->srcMemoryType, c->srcHost, c->srcDevice, c->srcXInBytes, c->srcY, c->srcZ, c->srcPitch, c->srcHeight},
             {c->WidthInBytes, c->Height, c->Depth}, stream);
  });
}

CUresult cuda_double::batch_12080(CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count,
                                  BatchAttributes* attributes, size_t* starts, size_t attribute_count, size_t* failed,
                                  CUstream stream) {
  return serve("cuMemcpyBatchAsync", [&] {
    require_driver(12080, "cuMemcpyBatchAsync");
    if (failed) *failed = SIZE_MAX;
    copy_batch(to, from, sizes, count, attributes, starts, attribute_count, stream);
  });
}

CUresult cuda_double::batch_13000(CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count,
                                  BatchAttributes* attributes, size_t* starts, size_t attribute_count,
                                  CUstream stream) {
  return serve("cuMemcpyBatchAsync", [&] {
    require_driver(13000, "cuMemcpyBatchAsync_v2");
    copy_batch(to, from, sizes, count, attributes, starts, attribute_count, stream);
  });
}
