#include "backend/opencl/opencl_program.hpp"

#include <algorithm>
#include <mutex>

#include "backend/opencl/opencl_memory.hpp"

namespace mfy::opencl {
namespace {

struct BuiltKernel final : Program {
  std::string name;
  Owned<cl_program> program;
  Owned<cl_kernel> kernel;
  Size local_memory_bytes = 0;  // the device's
  std::mutex mutex;             // held from the first clSetKernelArg through the enqueue
};

Parameter describe_parameter(cl_kernel kernel, cl_uint index) {
  switch (info<cl_kernel_arg_address_qualifier>(cl.clGetKernelArgInfo, kernel, index,
                                                cl_kernel_arg_info{CL_KERNEL_ARG_ADDRESS_QUALIFIER})) {
    case CL_KERNEL_ARG_ADDRESS_GLOBAL:
    case CL_KERNEL_ARG_ADDRESS_CONSTANT: return {ArgumentKind::const_buffer};  // whether it writes cannot be told
    case CL_KERNEL_ARG_ADDRESS_LOCAL: return {ArgumentKind::local};
    case CL_KERNEL_ARG_ADDRESS_PRIVATE: return {ArgumentKind::value};
    default: return {};
  }
}

/// Gives each buffer argument its cl_mem. A kernel may not use a buffer together with one of its sub-buffers, or two
/// sub-buffers over the same bytes, so parts of one buffer all become sub-buffers, and parts with one start share one.
class BufferArguments {
 public:
  BufferArguments(const Context& context, std::span<const LaunchArgument> all) : context_(context), all_(all) {}

  cl_mem handle_of(Place place) {
    if (!place.storage) return nullptr;
    bool has_inner_parts = false;
    Size bytes = 0;
    for (const LaunchArgument& other : all_) {
      if (other.place.storage != place.storage) continue;
      has_inner_parts = has_inner_parts || other.place.offset != 0;
      if (other.place.offset == place.offset) bytes = std::max(bytes, other.bytes);
    }
    if (!has_inner_parts) return buffer_of(place);
    for (const auto& [start, buffer] : parts_) {
      if (start.storage == place.storage && start.offset == place.offset) return buffer.get();
    }
    return parts_.emplace_back(place, create_sub_buffer(context_, place, bytes)).second.get();
  }

 private:
  const Context& context_;
  std::span<const LaunchArgument> all_;
  std::vector<std::pair<Place, Owned<cl_mem>>> parts_;  // the command keeps its own references
};

/// PoCL 3.1 accepts too much local memory, and aborts when the kernel runs.
void check_local_memory(const BuiltKernel& built, std::span<const LaunchArgument> arguments) {
  Size bytes = 0;
  for (const LaunchArgument& argument : arguments) bytes += argument.kind == ArgumentKind::local ? argument.bytes : 0;
  if (bytes <= built.local_memory_bytes) return;
  fail(Code::invalid_argument, "kernel '", built.name, "' cannot have ", Bytes{bytes},
       " of local memory: the device has ", Bytes{built.local_memory_bytes});
}

}  // namespace

std::unique_ptr<Program> build_program(const Context& context, const KernelSource& source) {
  auto built = std::make_unique<BuiltKernel>();
  built->name = source.name;
  const char* code = source.code.c_str();
  built->program = create("clCreateProgramWithSource", cl.clCreateProgramWithSource, context.get(), 1U, &code, nullptr);
  const std::string options = source.options + " -cl-kernel-arg-info";
  cl_int status = cl.clBuildProgram(built->program.get(), 1, &context.device, options.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE || status == CL_INVALID_BUILD_OPTIONS) {
    fail(Code::invalid_argument, "kernel '", source.name, "' did not build: ", error_name(status), "\n",
         info<std::string>(cl.clGetProgramBuildInfo, built->program.get(), context.device,
                           cl_program_build_info{CL_PROGRAM_BUILD_LOG}));
  }
  check(status, "clBuildProgram");
  built->kernel.reset(cl.clCreateKernel(built->program.get(), source.name.c_str(), &status));
  if (status == CL_INVALID_KERNEL_NAME) fail(Code::not_found, "the OpenCL source has no kernel '", source.name, "'");
  check(status, "clCreateKernel");
  built->local_memory_bytes =
      info<cl_ulong>(cl.clGetDeviceInfo, context.device, cl_device_info{CL_DEVICE_LOCAL_MEM_SIZE});
  auto& parameters = built->parameters.emplace();
  const auto count = info<cl_uint>(cl.clGetKernelInfo, built->kernel.get(), cl_kernel_info{CL_KERNEL_NUM_ARGS});
  for (cl_uint i = 0; i < count; ++i) parameters.push_back(describe_parameter(built->kernel.get(), i));
  return built;
}

void enqueue_kernel(const Context& context, cl_command_queue queue, Program& program, const Grid& grid,
                    std::span<const LaunchArgument> arguments) {
  auto& built = static_cast<BuiltKernel&>(program);
  check_local_memory(built, arguments);
  BufferArguments buffers(context, arguments);
  const std::lock_guard lock(built.mutex);
  for (cl_uint i = 0; i < arguments.size(); ++i) {
    const LaunchArgument& argument = arguments[i];
    cl_mem buffer = is_buffer(argument.kind) ? buffers.handle_of(argument.place) : nullptr;
    const cl_int status = is_buffer(argument.kind)
                              ? cl.clSetKernelArg(built.kernel.get(), i, sizeof(void*), &buffer)
                              : cl.clSetKernelArg(built.kernel.get(), i, argument.bytes, argument.value);
    if (status != CL_SUCCESS) {
      fail(Code::invalid_argument, "kernel '", built.name, "' refused argument ", i, ", of ", Bytes{argument.bytes},
           ": ", error_name(status));
    }
  }
  const cl_int status =
      cl.clEnqueueNDRangeKernel(queue, built.kernel.get(), grid.rank, nullptr, grid.size.data(),
                                grid.group[0] == 0 ? nullptr : grid.group.data(), 0, nullptr, nullptr);
  if (status == CL_INVALID_WORK_GROUP_SIZE || status == CL_INVALID_WORK_ITEM_SIZE) {
    fail(Code::invalid_argument, "kernel '", built.name, "' cannot run in groups of ", grid.group[0], " x ",
         grid.group[1], " x ", grid.group[2], " on this device: ", error_name(status));
  }
  check(status, "clEnqueueNDRangeKernel");
}

}  // namespace mfy::opencl
