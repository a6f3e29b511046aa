// Kernel launches, which run a host body that the test supplied.
#include "address_space.hpp"
#include "call.hpp"
#include "contexts.hpp"
#include "library_kernels.hpp"
#include "modules.hpp"
#include "scheduler.hpp"
#include "streams.hpp"

namespace cuda_double {
namespace {

using Arguments = std::vector<std::vector<std::byte>>;

const std::byte* packed_arguments(const PtxEntry& entry, void** extra) {
  const void* buffer = nullptr;
  std::size_t size = 0;
  for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    require(extra[1] != nullptr && (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER || *extra == CU_LAUNCH_PARAM_BUFFER_SIZE));
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<const std::size_t*>(extra[1]);
  }
  require(size >= entry.param_bytes());
  return static_cast<const std::byte*>(buffer);
}

Arguments copy_arguments(const PtxEntry& entry, void** params, void** extra) {
  require(params == nullptr || extra == nullptr);
  const std::byte* packed = extra != nullptr ? packed_arguments(entry, extra) : nullptr;
  Arguments arguments;
  for (const PtxParam& param : entry.params) {
    require(params != nullptr || packed != nullptr);
    const auto* value =
        params != nullptr ? static_cast<const std::byte*>(params[arguments.size()]) : packed + param.offset;
    require(value != nullptr);
    arguments.emplace_back(value, value + param.size);
  }
  return arguments;
}

void check_shape(const Function& function, const CudaDoubleLaunch& launch) {
  constexpr CUdevice_attribute grid_limits[] = {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
                                                CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z};
  constexpr CUdevice_attribute block_limits[] = {
      CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z};
  const auto require_within = [&](std::int64_t value, CUdevice_attribute attribute) {
    require(value >= 1 && value <= limit(function, attribute));
  };
  std::int64_t threads = 1;
  for (int axis = 0; axis < 3; ++axis) {
    require_within(launch.grid[axis], grid_limits[axis]);
    require_within(launch.block[axis], block_limits[axis]);
    require_within(threads *= launch.block[axis], CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  }
  require(launch.shared_bytes <= static_cast<unsigned>(function.max_dynamic_shared));
}

struct Launch : CudaDoubleLaunch {
  std::shared_ptr<Function> function;
  Arguments arguments;
  std::uint64_t last_id_at_launch = 0;
  Command* command = nullptr;  // while it runs
};

void* translate(const CudaDoubleLaunch* view, std::uint64_t address, std::size_t size, CudaDoubleAccess access) {
  const auto& launch = static_cast<const Launch&>(*view);
  const std::lock_guard lock(driver().mutex);
  Context& context = *launch.function->module->context;
  static std::byte no_bytes;
  if (size == 0) return &no_bytes;
  try {
    const Operand operand = device_operand(context, address, size, access);
    // A younger block has taken over the address of the one that the launch was given.
    require(!operand.block || operand.block->id <= launch.last_id_at_launch);
    std::vector<Operand>& touched = launch.command->operands;
    bool listed = false;
    for (const Operand& earlier : touched) listed = listed || earlier.block == operand.block;
    if (!listed) touched.push_back(operand);
    return operand.data;
  } catch (const Refusal&) {
    fault(context, CUDA_ERROR_ILLEGAL_ADDRESS, "kernel " + launch.function->entry.name + " made an illegal access");
    return nullptr;
  }
}

KernelBody body_to_run(const Function& function) {
  const std::lock_guard lock(driver().mutex);
  const std::string& name = function.entry.name;
  const KernelBody defined = driver().kernels[name];
  const KernelBody body = !function.module->loaded ? KernelBody{} : defined.function ? defined : library_kernel(name);
  if (body.function == nullptr) {
    const char* problem = function.module->loaded ? " has no body" : " was unloaded before it ran";
    fault(*function.module->context, CUDA_ERROR_LAUNCH_FAILED, "kernel " + name + problem);
  }
  return body;
}

void run_kernel(Launch& launch, Command& command) {
  const KernelBody body = body_to_run(*launch.function);
  if (body.function == nullptr) return;
  std::vector<void*> params;
  std::vector<std::size_t> sizes;
  for (auto& argument : launch.arguments) {
    params.push_back(argument.data());
    sizes.push_back(argument.size());
  }
  launch.param_sizes = sizes.data();
  launch.params = params.data();
  launch.param_count = params.size();
  launch.translate = translate;
  launch.command = &command;
  body.function(&launch, body.user);
}

}  // namespace
}  // namespace cuda_double

using namespace cuda_double;

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream_handle,
                        void** params, void** extra) {
  return serve("cuLaunchKernel", [&] {
    const auto stream = stream_for_work(stream_handle);
    const auto function = function_at(handle);
    const auto context = function->module->context;
    require(context == stream->context && context == current_context(), CUDA_ERROR_INVALID_HANDLE);
    const CudaDoubleLaunch shape{
        nullptr, 0, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, context->device, nullptr};
    check_shape(*function, shape);
    Launch launch{shape, function, copy_arguments(function->entry, params, extra), driver().last_id};
    Command command;
    command.kind = CommandKind::user_code;
    command.work = [queued = std::move(launch)](Command& self, CUresult) mutable { run_kernel(queued, self); };
    submit(stream, std::move(command));
  });
}
