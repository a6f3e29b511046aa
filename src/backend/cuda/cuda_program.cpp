#include "backend/cuda/cuda_program.hpp"

#include <algorithm>
#include <bit>

#include "backend/cuda/ptx_entry.hpp"

namespace mfy::cuda {
namespace {

constexpr Size default_block_threads = 256;
constexpr Size shared_memory_without_asking = 48 * kib;
constexpr Size shared_memory_alignment = 16;
constexpr Size log_capacity = 16 * kib;

struct LoadedKernel final : Program {
  ~LoadedKernel() override {
    const Current current(*context);
    if (module) cu.ModuleUnload(module);
  }

  std::shared_ptr<Context> context;
  std::string name;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  Size max_block_threads = 0;
  std::mutex mutex;  // guards shared_bytes_allowed
  Size shared_bytes_allowed = shared_memory_without_asking;
};

CUmodule load_module(const KernelSource& source) {
  std::string log(log_capacity, '\0');
  std::array options{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void*, options.size()> values{log.data(), pointer_at(log.size() - 1)};
  CUmodule module = nullptr;
  const CUresult result =
      cu.ModuleLoadDataEx(&module, source.code.c_str(), options.size(), options.data(), values.data());
  if (result == CUDA_ERROR_INVALID_PTX || result == CUDA_ERROR_INVALID_IMAGE ||
      result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
    fail(Code::invalid_argument, "kernel '", source.name, "' did not load: ", error_text(result), "\n", log.c_str());
  }
  check(result, "cuModuleLoadDataEx");
  return module;
}

std::optional<std::vector<Parameter>> parameters_of(CUfunction function, const KernelSource& source) {
  if (!cu.FuncGetParamInfo) return ptx_parameters(source.code, source.name);
  std::vector<Parameter> parameters;
  std::size_t offset = 0;
  std::size_t size = 0;
  while (cu.FuncGetParamInfo(function, parameters.size(), &offset, &size) == CUDA_SUCCESS) {
    parameters.push_back({std::nullopt, size});
  }
  return parameters;
}

/// Up to 256 threads, given to the first axis before the others.
std::array<Size, 3> choose_block(const Grid& grid, Size max_threads) {
  constexpr Size max_depth = 64;
  Size left = std::bit_floor(std::min(default_block_threads, max_threads));
  std::array<Size, 3> block{};
  for (Size axis = 0; axis < 3; ++axis) {
    block[axis] = std::bit_ceil(std::min({grid.size[axis], left, axis == 2 ? max_depth : left}));
    left /= block[axis];
  }
  return block;
}

void allow_shared_bytes(LoadedKernel& kernel, Size bytes) {
  if (bytes <= shared_memory_without_asking) return;
  const std::lock_guard lock(kernel.mutex);
  if (bytes <= kernel.shared_bytes_allowed) return;
  if (bytes > gib || cu.FuncSetAttribute(kernel.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                         static_cast<int>(bytes)) != CUDA_SUCCESS) {
    fail(Code::invalid_argument, "kernel '", kernel.name, "' cannot have ", Bytes{bytes}, " of local memory here");
  }
  kernel.shared_bytes_allowed = bytes;
}

}  // namespace

std::unique_ptr<Program> load_program(const std::shared_ptr<Context>& context, const KernelSource& source) {
  auto kernel = std::make_unique<LoadedKernel>();
  kernel->context = context;
  kernel->name = source.name;
  kernel->local_is_parameter = false;
  const Current current(*context);
  kernel->module = load_module(source);
  const CUresult result = cu.ModuleGetFunction(&kernel->function, kernel->module, source.name.c_str());
  if (result == CUDA_ERROR_NOT_FOUND) {
    fail(Code::not_found, "the CUDA code has no kernel '", source.name, "'; is it declared extern \"C\"?");
  }
  check(result, "cuModuleGetFunction");
  int max_threads = 0;
  check(cu.FuncGetAttribute(&max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel->function),
        "cuFuncGetAttribute");
  kernel->max_block_threads = static_cast<Size>(std::max(max_threads, 1));
  kernel->parameters = parameters_of(kernel->function, source);
  return kernel;
}

void launch_kernel(CUstream stream, Program& program, const Grid& grid, std::span<const LaunchArgument> arguments) {
  auto& kernel = static_cast<LoadedKernel&>(program);
  std::vector<void*> values;
  values.reserve(arguments.size());
  Size shared_bytes = 0;
  for (const LaunchArgument& argument : arguments) {
    if (argument.kind == ArgumentKind::local) {
      shared_bytes = round_up(shared_bytes, shared_memory_alignment) + argument.bytes;
    } else {
      values.push_back(const_cast<void*>(is_buffer(argument.kind) ? &argument.address : argument.value));
    }
  }
  allow_shared_bytes(kernel, shared_bytes);
  const std::array<Size, 3> block = grid.group[0] != 0 ? grid.group : choose_block(grid, kernel.max_block_threads);
  const auto narrow = [](Size value) { return static_cast<unsigned>(std::min<Size>(value, UINT32_MAX)); };
  const auto blocks = [&](Size axis) { return narrow(divide_up(grid.size[axis], block[axis])); };
  const CUresult result =
      cu.LaunchKernel(kernel.function, blocks(0), blocks(1), blocks(2), narrow(block[0]), narrow(block[1]),
                      narrow(block[2]), narrow(shared_bytes), stream, values.data(), nullptr);
  if (result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES) {
    fail(Code::invalid_argument, "kernel '", kernel.name, "' cannot run as ", blocks(0), " x ", blocks(1), " x ",
         blocks(2), " groups of ", block[0], " x ", block[1], " x ", block[2], " on this device: ", error_text(result));
  }
  check(result, "cuLaunchKernel");
}

}  // namespace mfy::cuda
