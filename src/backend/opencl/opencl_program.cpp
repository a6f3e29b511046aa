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
  std::mutex mutex;  // held from the first clSetKernelArg through the enqueue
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
/// sub-buffers over the same bytes, so parts of one buffer all become sub-buffers, and equal parts share one.
class BufferArguments {
 public:
  BufferArguments(const Context& context, std::span<const LaunchArgument> all) : context_(context), all_(all) {}

  cl_mem handle_of(const LaunchArgument& argument) {
    const Place place = argument.place;
    if (!place.storage) return nullptr;
    const auto is_inner_part = [&](const LaunchArgument& other) {
      return other.place.storage == place.storage && other.place.offset != 0;
    };
    if (std::none_of(all_.begin(), all_.end(), is_inner_part)) return buffer_of(place);
    for (const auto& [made_for, buffer] : parts_) {
      const Place made_at = made_for->place;
      if (made_at.storage == place.storage && made_at.offset == place.offset && made_for->bytes == argument.bytes) {
        return buffer.get();
      }
    }
    return parts_.emplace_back(&argument, create_sub_buffer(context_, place, argument.bytes)).second.get();
  }

 private:
  const Context& context_;
  std::span<const LaunchArgument> all_;
  std::vector<std::pair<const LaunchArgument*, Owned<cl_mem>>> parts_;  // the command keeps its own references
};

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
  auto& parameters = built->parameters.emplace();
  const auto count = info<cl_uint>(cl.clGetKernelInfo, built->kernel.get(), cl_kernel_info{CL_KERNEL_NUM_ARGS});
  for (cl_uint i = 0; i < count; ++i) parameters.push_back(describe_parameter(built->kernel.get(), i));
  return built;
}

void enqueue_kernel(const Context& context, cl_command_queue queue, Program& program, const Grid& grid,
                    std::span<const LaunchArgument> arguments) {
  auto& built = static_cast<BuiltKernel&>(program);
  BufferArguments buffers(context, arguments);
  const std::lock_guard lock(built.mutex);
  for (cl_uint i = 0; i < arguments.size(); ++i) {
    const LaunchArgument& argument = arguments[i];
    cl_mem buffer = is_buffer(argument.kind) ? buffers.handle_of(argument) : nullptr;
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
