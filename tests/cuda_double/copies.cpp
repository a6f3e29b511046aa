// Copies and fills: which ones wait, and when they touch host memory.
#include <cstring>

#include "address_space.hpp"
#include "call.hpp"
#include "capture.hpp"
#include "contexts.hpp"
#include "scheduler.hpp"
#include "streams.hpp"

namespace cuda_double {
namespace {

// A larger pageable source is not duplicated; the call waits for the copy instead, which is also legal.
constexpr std::size_t largest_staged_source = std::size_t{512} << 20;

/// One end of a copy, as the caller gave it.
struct End {
  std::uintptr_t address;
  Side side;
};

End host(const void* pointer) { return {reinterpret_cast<std::uintptr_t>(pointer), Side::host}; }
End device(CUdeviceptr address) { return {address, Side::device}; }
End unified(CUdeviceptr address) { return {address, Side::either}; }

enum class Form { synchronous, asynchronous };

struct Timing {
  bool drain_first = false;   // the call waits for the stream's earlier work
  bool stage_source = false;  // the call reads the source
  bool wait = false;          // the call waits for the copy
};

bool is_on_host(const Operand& operand) {
  return !operand.block || operand.block->kind == BlockKind::pinned || operand.block->kind == BlockKind::registered;
}

bool overlap(const Operand& first, const Operand& second) {
  const auto a = reinterpret_cast<std::uintptr_t>(first.data);
  const auto b = reinterpret_cast<std::uintptr_t>(second.data);
  return a < b + second.size && b < a + first.size;
}

Timing timing_of(Form form, const Operand& target, const Operand& source, bool device_to_device) {
  const bool early = driver().settings.pageable == CudaDoublePageable::early;
  const bool host_to_host = is_on_host(target) && is_on_host(source);
  Timing timing;
  if (form == Form::synchronous) {
    timing.drain_first = timing.stage_source = !source.block;
    timing.wait = host_to_host || (source.block && !device_to_device);
  } else {
    timing.stage_source = early && !source.block;
    timing.wait = host_to_host || (early && !target.block);
  }
  if (timing.stage_source && source.size > largest_staged_source) return {.wait = true};
  return timing;
}

std::vector<std::byte> stage(const Operand& source) {
  const Unlocked unlocked;
  return {source.data, source.data + source.size};
}

void copy(Form form, End to, End from, std::size_t size, CUstream handle) {
  const auto stream = stream_for_work(handle);
  if (form == Form::synchronous) refuse_if_unsafe();
  if (size == 0) return;
  const Context& context = *stream->context;
  const Operand target = copy_operand(context, to.address, size, to.side, CudaDoubleAccess::write);
  const Operand source = copy_operand(context, from.address, size, from.side, CudaDoubleAccess::read);
  if (overlap(target, source)) violation("the source and the destination of a copy overlap");
  const bool device_to_device = to.side == Side::device && from.side == Side::device;
  const Timing timing = stream->capture ? Timing{} : timing_of(form, target, source, device_to_device);

  if (timing.drain_first) wait_for(outstanding_work(stream));
  Command command;
  command.operands.push_back(target);
  if (timing.stage_source) {
    command.work = [data = target.data, staged = stage(source)](Command&, CUresult) {
      std::memcpy(data, staged.data(), staged.size());
    };
  } else {
    command.operands.push_back(source);
    command.work = [](Command& self, CUresult) {
      std::memmove(self.operands[0].data, self.operands[1].data, self.operands[0].size);
    };
  }
  const Mark done = submit(stream, std::move(command));
  if (!timing.wait) return;
  wait_for({done});
  require_success(context.fault);
}

void require_owner(CUdeviceptr address, CUcontext handle) {
  const auto block = view_at(address).block;
  require(block && (block->kind != BlockKind::device || block->owner == context_at(handle)));
}

void fill(CUdeviceptr address, const void* value, std::size_t width, std::size_t count, CUstream handle) {
  const auto stream = stream_for_work(handle);
  require(address % width == 0 && count <= SIZE_MAX / width);
  if (count == 0) return;
  require(view_at(address).block != nullptr);
  std::uint32_t pattern = 0;
  std::memcpy(&pattern, value, width);
  Command command;
  command.operands.push_back(device_operand(*stream->context, address, count * width, CudaDoubleAccess::write));
  command.work = [pattern, width](Command& self, CUresult) {
    const Operand& target = self.operands[0];
    std::memcpy(target.data, &pattern, width);
    for (std::size_t filled = width; filled < target.size; filled *= 2) {
      std::memcpy(target.data + filled, target.data, std::min(filled, target.size - filled));
    }
  };
  submit(stream, std::move(command));
}

}  // namespace
}  // namespace cuda_double

using namespace cuda_double;

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
  return serve("cuMemcpyHtoD", [&] { copy(Form::synchronous, device(to), host(from), size, CU_STREAM_LEGACY); });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  return serve("cuMemcpyDtoH", [&] { copy(Form::synchronous, host(to), device(from), size, CU_STREAM_LEGACY); });
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return serve("cuMemcpyDtoD", [&] { copy(Form::synchronous, device(to), device(from), size, CU_STREAM_LEGACY); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  return serve("cuMemcpyHtoDAsync", [&] { copy(Form::asynchronous, device(to), host(from), size, stream); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return serve("cuMemcpyDtoHAsync", [&] { copy(Form::asynchronous, host(to), device(from), size, stream); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return serve("cuMemcpyDtoDAsync", [&] { copy(Form::asynchronous, device(to), device(from), size, stream); });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return serve("cuMemcpyAsync", [&] {
    require(attribute_of(current_context()->device, CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING) != 0);
    copy(Form::asynchronous, unified(to), unified(from), size, stream);
  });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t size,
                           CUstream stream) {
  return serve("cuMemcpyPeerAsync", [&] {
    require_success(context_at(to_context)->fault);
    require_success(context_at(from_context)->fault);
    if (size != 0) {
      require_owner(to, to_context);
      require_owner(from, from_context);
    }
    copy(Form::asynchronous, device(to), device(from), size, stream);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count, CUstream stream) {
  return serve("cuMemsetD8Async", [&] { fill(address, &value, sizeof value, count, stream); });
}

CUresult cuMemsetD16Async(CUdeviceptr address, unsigned short value, size_t count, CUstream stream) {
  return serve("cuMemsetD16Async", [&] { fill(address, &value, sizeof value, count, stream); });
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream) {
  return serve("cuMemsetD32Async", [&] { fill(address, &value, sizeof value, count, stream); });
}
