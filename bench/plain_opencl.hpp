// What a program without memferry keeps of OpenCL, in the same context as ours.
#pragma once

#include <memferry/interop/opencl.hpp>

#include "run.hpp"

namespace bench {

inline void check(cl_int status) {
  if (status != CL_SUCCESS) throw std::runtime_error("an OpenCL call gave " + std::to_string(status));
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

template <class Handle, class Create, class... Arguments>
Owned<Handle> create(cl_int (*release)(Handle), Create function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Owned<Handle> made(function(arguments..., &status), release);
  check(status);
  return made;
}

class PlainQueue {
 public:
  explicit PlainQueue(const mf::Device& device)
      : context_(mf::opencl::context(device)),
        queue_(create(clReleaseCommandQueue, clCreateCommandQueue, context_, mf::opencl::device_id(device), 0U)) {}

  cl_context context() const { return context_; }
  cl_command_queue get() const { return queue_.get(); }

  /// A new buffer with these contents.
  Owned<cl_mem> buffer_of(std::span<const std::byte> bytes) const {
    return create(clReleaseMemObject, clCreateBuffer, context_, cl_mem_flags{CL_MEM_COPY_HOST_PTR}, bytes.size(),
                  const_cast<std::byte*>(bytes.data()));
  }
  /// Neither waits.
  void write(std::span<const std::byte> from, cl_mem to, std::size_t offset = 0) const {
    check(clEnqueueWriteBuffer(get(), to, CL_FALSE, offset, from.size(), from.data(), 0, nullptr, nullptr));
  }
  void read(cl_mem from, std::span<std::byte> to, std::size_t offset = 0) const {
    check(clEnqueueReadBuffer(get(), from, CL_FALSE, offset, to.size(), to.data(), 0, nullptr, nullptr));
  }
  void finish() const { check(clFinish(get())); }

 private:
  cl_context context_;
  Owned<cl_command_queue> queue_;
};

}  // namespace bench
