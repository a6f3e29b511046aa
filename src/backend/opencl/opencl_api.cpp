#include "backend/opencl/opencl_api.hpp"

#include <mutex>

#include "base/os/process.hpp"
#include "base/os/shared_library.hpp"

namespace mfy::opencl {

namespace {

constinit Functions unlocked;

template <auto member, class Result, class... Parameters>
void lock_around(Result (*&function)(Parameters...)) {
  function = [](Parameters... arguments) {
    const std::lock_guard lock(per_process<std::recursive_mutex>());
    return (unlocked.*member)(arguments...);
  };
}

}  // namespace

constinit Functions cl;

void load() {
  // If the program already has OpenCL, use that one: it may be a tool that was preloaded, as Oclgrind is.
  SharedLibrary loader(nullptr);
  if (!loader.find("clGetPlatformIDs", cl.clGetPlatformIDs)) loader = SharedLibrary("libOpenCL.so.1");
  if (!loader) {
    fail(Code::not_found, "the OpenCL loader did not open (", loader.error(),
         "); install it (Debian, Ubuntu: ocl-icd-libopencl1) and a driver: your GPU vendor's, or pocl-opencl-icd");
  }
#define MFY_FIND(name)                                     \
  if (!loader.find(#name, cl.name))                        \
    fail(Code::not_found, "the OpenCL loader lacks " #name \
                          "; it must be 1.2 or "           \
                          "later");
  MFY_OPENCL_1_2_FUNCTIONS(MFY_FIND)
#undef MFY_FIND
  loader.find("clSVMAlloc", cl.clSVMAlloc);
  loader.find("clSVMFree", cl.clSVMFree);
}

void serialise_calls() {
  unlocked = cl;
#define MFY_LOCK(name) lock_around<&Functions::name>(cl.name);
  MFY_OPENCL_1_2_FUNCTIONS(MFY_LOCK)
#undef MFY_LOCK
}

std::string error_name(cl_int status) {
#define MFY_NAME(code) \
  if (status == (code)) return text(#code " (", status, ")");
  MFY_NAME(CL_DEVICE_NOT_AVAILABLE)
  MFY_NAME(CL_COMPILER_NOT_AVAILABLE)
  MFY_NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE)
  MFY_NAME(CL_OUT_OF_RESOURCES)
  MFY_NAME(CL_OUT_OF_HOST_MEMORY)
  MFY_NAME(CL_MEM_COPY_OVERLAP)
  MFY_NAME(CL_BUILD_PROGRAM_FAILURE)
  MFY_NAME(CL_MAP_FAILURE)
  MFY_NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
  MFY_NAME(CL_INVALID_VALUE)
  MFY_NAME(CL_INVALID_CONTEXT)
  MFY_NAME(CL_INVALID_COMMAND_QUEUE)
  MFY_NAME(CL_INVALID_MEM_OBJECT)
  MFY_NAME(CL_INVALID_BUILD_OPTIONS)
  MFY_NAME(CL_INVALID_ARG_VALUE)
  MFY_NAME(CL_INVALID_ARG_SIZE)
  MFY_NAME(CL_INVALID_WORK_GROUP_SIZE)
  MFY_NAME(CL_INVALID_WORK_ITEM_SIZE)
  MFY_NAME(CL_INVALID_GLOBAL_WORK_SIZE)
  MFY_NAME(CL_INVALID_EVENT)
  MFY_NAME(CL_INVALID_OPERATION)
  MFY_NAME(CL_INVALID_BUFFER_SIZE)
#undef MFY_NAME
  return text("OpenCL error ", status);
}

void fail_call(cl_int status, const char* call) {
  // A driver may allocate lazily, so a command can be the first to find that memory has run out.
  const bool full = status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY;
  fail(full ? Code::out_of_memory : Code::driver, call, " failed with ", error_name(status));
}

}  // namespace mfy::opencl
