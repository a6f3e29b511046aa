#include "backend/gpu/gpu_program.hpp"

#include <algorithm>
#include <bit>

#include "base/escape.hpp"

namespace mfy::gpu {
namespace {

constexpr Size default_block_threads = 256;
constexpr Size shared_memory_alignment = 16;
constexpr Size log_capacity = 16 * kib;

struct LoadedKernel final : Program {
  ~LoadedKernel() override {
    const Current current(*context);
    if (module) context->api().ModuleUnload.attempt(module);
  }

  std::shared_ptr<Context> context;
  std::string name;
  std::string image;  // HIP reads it for as long as the module lives
  ModuleHandle module = nullptr;
  FunctionHandle function = nullptr;
  Size max_block_threads = 0;
  std::mutex mutex;  // guards shared_bytes_allowed
  Size shared_bytes_allowed = 0;
};

bool is_fault_of_the_code(Result result) {
  return result == Result::invalid_code || result == Result::invalid_image || result == Result::invalid_source ||
         result == Result::no_binary_for_gpu || result == Result::unsupported_ptx_version ||
         result == Result::symbol_not_found || result == Result::initialisation_failed;
}

ModuleHandle load_module(const Vendor& api, const LoadedKernel& kernel) {
  std::string log(log_capacity, '\0');
  std::array options{JitOption::error_log, JitOption::error_log_bytes};
  std::array<void*, options.size()> values{log.data(), pointer_at(log.size() - 1)};
  ModuleHandle module = nullptr;
  const Result result =
      api.ModuleLoadDataEx.attempt(&module, kernel.image.c_str(), options.size(), options.data(), values.data());
  if (is_fault_of_the_code(result)) {
    fail(Code::invalid_argument, "kernel ", in_quotes(kernel.name), " did not load: ", api.error_text(result), "\n",
         log.c_str());
  }
  api.ModuleLoadDataEx.check(result);
  return module;
}

Size function_attribute(const LoadedKernel& kernel, FunctionAttribute attribute) {
  int value = 0;
  kernel.context->api().FuncGetAttribute(&value, attribute, kernel.function);
  return static_cast<Size>(value);
}

/// Up to 256 threads. The later axes get what they need to stay within their count of blocks, and the first axis has
/// first call on the rest.
std::array<Size, 3> choose_block(const Grid& grid, Size max_threads) {
  constexpr Size max_depth = 64;
  constexpr Size max_blocks_on_later_axes = 65535;
  Size left = std::bit_floor(std::min(default_block_threads, max_threads));
  std::array<Size, 3> block{1, 1, 1};
  const auto widen = [&](Size axis, Size wanted) {
    for (; left > 1 && block[axis] < (axis == 2 ? std::min(wanted, max_depth) : wanted); left /= 2) block[axis] *= 2;
  };
  for (Size axis = 1; axis < 3; ++axis) widen(axis, divide_up(grid.size[axis], max_blocks_on_later_axes));
  for (Size axis = 0; axis < 3; ++axis) widen(axis, grid.size[axis]);
  return block;
}

void allow_shared_bytes(LoadedKernel& kernel, Size bytes) {
  if (bytes == 0) return;
  const std::lock_guard lock(kernel.mutex);
  if (bytes <= kernel.shared_bytes_allowed) return;
  const auto& raise = kernel.context->api().FuncSetAttribute;
  if (bytes > gib || !raise ||
      raise.attempt(kernel.function, FunctionAttribute::max_dynamic_shared_bytes, static_cast<int>(bytes)) !=
          Result::success) {
    fail(Code::invalid_argument, "kernel ", in_quotes(kernel.name), " cannot have ", Bytes{bytes},
         " of local memory here");
  }
  kernel.shared_bytes_allowed = bytes;
}

}  // namespace

std::unique_ptr<Program> load_program(const std::shared_ptr<Context>& context, const KernelSource& source) {
  const Vendor& api = context->api();
  auto kernel = std::make_unique<LoadedKernel>();
  kernel->context = context;
  kernel->name = source.name;
  kernel->local_is_parameter = false;
  const Current current(*context);
  kernel->image = api.image_of(source, context->device());
  kernel->module = load_module(api, *kernel);
  const Result result = api.ModuleGetFunction.attempt(&kernel->function, kernel->module, source.name.c_str());
  if (result == Result::not_found) {
    fail(Code::not_found, "the ", api.title, " code has no kernel ", in_quotes(source.name),
         "; is it declared extern \"C\"?");
  }
  api.ModuleGetFunction.check(result);
  kernel->max_block_threads = function_attribute(*kernel, FunctionAttribute::max_block_threads);
  // Less than the device's default if the kernel has static shared memory too.
  kernel->shared_bytes_allowed = function_attribute(*kernel, FunctionAttribute::max_dynamic_shared_bytes);
  kernel->parameters = api.parameters_of(kernel->function, kernel->image, source.name);
  return kernel;
}

void launch_kernel(StreamHandle stream, Program& program, const Grid& grid, std::span<const LaunchArgument> arguments) {
  auto& kernel = static_cast<LoadedKernel&>(program);
  const Vendor& api = kernel.context->api();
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
  // HIP answers a group that is too large for the kernel as it does a fault.
  const bool fits_kernel =
      std::ranges::max(block) <= kernel.max_block_threads && block[0] * block[1] * block[2] <= kernel.max_block_threads;
  const Result result = !fits_kernel ? Result::launch_out_of_resources
                                     : api.LaunchKernel.attempt(kernel.function, blocks(0), blocks(1), blocks(2),
                                                                narrow(block[0]), narrow(block[1]), narrow(block[2]),
                                                                narrow(shared_bytes), stream, values.data(), nullptr);
  if (result == Result::invalid_value || result == Result::launch_out_of_resources ||
      result == Result::invalid_configuration) {
    fail(Code::invalid_argument, "kernel ", in_quotes(kernel.name), " cannot run as ", blocks(0), " x ", blocks(1),
         " x ", blocks(2), " groups of ", block[0], " x ", block[1], " x ", block[2],
         " on this device: ", api.error_text(result));
  }
  api.LaunchKernel.check(result);
}

}  // namespace mfy::gpu
