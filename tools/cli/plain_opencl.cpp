#include <memferry/c/native.h>

#include <array>

#include "../../src/backend/opencl/opencl_abi.hpp"
#include "plain_driver.hpp"

namespace cli {
namespace {

// NOLINTBEGIN(bugprone-macro-parentheses): a declarator
#define CLI_OPENCL_FUNCTION(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(driver_function("libOpenCL.so.1", #name))
// NOLINTEND(bugprone-macro-parentheses)

struct OpenclFunctions {
  CLI_OPENCL_FUNCTION(clGetDeviceInfo);
  CLI_OPENCL_FUNCTION(clCreateContext);
  CLI_OPENCL_FUNCTION(clReleaseContext);
  CLI_OPENCL_FUNCTION(clCreateCommandQueue);
  CLI_OPENCL_FUNCTION(clReleaseCommandQueue);
  CLI_OPENCL_FUNCTION(clCreateBuffer);
  CLI_OPENCL_FUNCTION(clReleaseMemObject);
  CLI_OPENCL_FUNCTION(clEnqueueWriteBuffer);
  CLI_OPENCL_FUNCTION(clEnqueueReadBuffer);
  CLI_OPENCL_FUNCTION(clEnqueueMapBuffer);
  CLI_OPENCL_FUNCTION(clEnqueueUnmapMemObject);
  CLI_OPENCL_FUNCTION(clFinish);
};

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

void check(cl_int status, const char* call) {
  if (status == CL_SUCCESS) return;
  throw std::runtime_error(std::string("the plain ") + call + " failed with OpenCL error " + std::to_string(status));
}

/// Calls a function whose last parameter takes the status.
template <class Function, class... Arguments>
auto create(const char* call, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  auto* const made = function(arguments..., &status);
  check(status, call);
  return made;
}

class OpenclBuffer final : public PlainBuffer {
 public:
  OpenclBuffer(const OpenclFunctions& cl, cl_command_queue queue, Owned<cl_mem> memory)
      : cl_(cl), queue_(queue), memory_(std::move(memory)) {}

  // A blocking write promises only that the source has been read, so it would need the clFinish too.
  void upload(ConstBytes from) override {
    check(cl_.clEnqueueWriteBuffer(queue_, memory_.get(), CL_FALSE, 0, from.size(), from.data(), 0, nullptr, nullptr),
          "clEnqueueWriteBuffer");
    check(cl_.clFinish(queue_), "clFinish");
  }
  void download(Bytes to) override {
    check(cl_.clEnqueueReadBuffer(queue_, memory_.get(), CL_TRUE, 0, to.size(), to.data(), 0, nullptr, nullptr),
          "clEnqueueReadBuffer");
  }

 private:
  const OpenclFunctions& cl_;
  cl_command_queue queue_;
  Owned<cl_mem> memory_;
};

/// It has a context and a queue of its own, so that neither side disturbs the other.
class PlainOpencl final : public PlainDriver {
 public:
  explicit PlainOpencl(cl_device_id device) {
    cl_platform_id platform = nullptr;
    check(cl_.clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(void*), &platform, nullptr), "clGetDeviceInfo");
    const std::array<cl_context_properties, 3> properties{CL_CONTEXT_PLATFORM,
                                                          reinterpret_cast<cl_context_properties>(platform), 0};
    context_ = {create("clCreateContext", cl_.clCreateContext, properties.data(), 1U, &device, nullptr, nullptr),
                cl_.clReleaseContext};
    queue_ = {create("clCreateCommandQueue", cl_.clCreateCommandQueue, context_.get(), device, 0U),
              cl_.clReleaseCommandQueue};
  }

  std::unique_ptr<PlainBuffer> allocate(std::size_t bytes) override {
    return std::make_unique<OpenclBuffer>(cl_, queue_.get(), create_buffer(CL_MEM_READ_WRITE, bytes));
  }

  // OpenCL has no call that pins. Vendors' guides give this: a CL_MEM_ALLOC_HOST_PTR buffer that stays mapped.
  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) override {
    const Owned<cl_mem> memory = create_buffer(CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes);
    void* const data =
        create("clEnqueueMapBuffer", cl_.clEnqueueMapBuffer, queue_.get(), memory.get(), cl_bool{CL_TRUE},
               cl_map_flags{CL_MAP_READ | CL_MAP_WRITE}, 0U, bytes, 0U, nullptr, nullptr);
    return {static_cast<std::byte*>(data), [this, memory](std::byte* mapped) {
              cl_.clEnqueueUnmapMemObject(queue_.get(), memory.get(), mapped, 0, nullptr, nullptr);
              cl_.clFinish(queue_.get());
            }};
  }

  const char* upload_calls() const override { return "clEnqueueWriteBuffer, clFinish"; }
  const char* download_calls() const override { return "clEnqueueReadBuffer"; }

 private:
  Owned<cl_mem> create_buffer(cl_mem_flags flags, std::size_t bytes) const {
    return {create("clCreateBuffer", cl_.clCreateBuffer, context_.get(), flags, bytes, nullptr),
            cl_.clReleaseMemObject};
  }

  OpenclFunctions cl_;
  Owned<cl_context> context_;
  Owned<cl_command_queue> queue_;
};

}  // namespace

std::unique_ptr<PlainDriver> plain_opencl(const mf::Device& device) {
  void* id = nullptr;
  mf::detail::check(mfy_device_native(device.c_handle(), MFY_BACKEND_OPENCL, nullptr, &id));
  return std::make_unique<PlainOpencl>(static_cast<cl_device_id>(id));
}

}  // namespace cli
