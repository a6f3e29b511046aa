// Runs the library's shared kernel text for every thread index of a launch, with each access checked.
#include "library_kernels.hpp"

#include <cstring>

#include "call.hpp"
#include "scheduler.hpp"

namespace cuda_double {
namespace {

struct Faulted {};
thread_local const CudaDoubleLaunch* running = nullptr;

[[noreturn]] void raise_fault(CUresult code, const char* what) {
  const std::lock_guard lock(driver().mutex);
  fault(*driver().devices[static_cast<std::size_t>(running->device)].primary, code, what);
  throw Faulted{};
}

void* reach(const unsigned char* at, std::size_t size, CudaDoubleAccess access) {
  const auto address = reinterpret_cast<std::uintptr_t>(at);
  if (address % size != 0)
    raise_fault(CUDA_ERROR_MISALIGNED_ADDRESS, "a kernel of memferry's made a misaligned access");
  void* const memory = running->translate(running, address, size, access);
  if (!memory) throw Faulted{};
  return memory;
}

template <class T>
T load(const unsigned char* at) {
  T value;
  std::memcpy(&value, reach(at, sizeof value, CudaDoubleAccess::read), sizeof value);
  return value;
}

template <class T>
void store(const unsigned char* at, T value) {
  std::memcpy(reach(at, sizeof value, CudaDoubleAccess::write), &value, sizeof value);
}

}  // namespace
}  // namespace cuda_double

#define MFY_LOAD(type, at) cuda_double::load<type>(at)
#define MFY_STORE(type, at, value) cuda_double::store<type>(at, value)
#include "../../src/transfer/rearrange.h"

namespace cuda_double {
namespace {

/// `item` takes the index, a pointer for each of `buffers`, and the job.
template <class Job, auto item, std::size_t... buffers>
void run_items(const CudaDoubleLaunch* launch, void*) {
  running = launch;
  constexpr std::size_t count = sizeof...(buffers);
  try {
    if (launch->param_count != count + 1 || ((launch->param_sizes[buffers] != sizeof(void*)) || ...) ||
        launch->param_sizes[count] != sizeof(Job)) {
      raise_fault(CUDA_ERROR_LAUNCH_FAILED, "the parameters in the PTX are not those of the kernel's text");
    }
    Job job;
    std::memcpy(&job, launch->params[count], sizeof job);
    for (unsigned index = launch->grid[0] * launch->block[0]; index-- > 0;) {
      item(index, *static_cast<unsigned char* const*>(launch->params[buffers])..., &job);
    }
  } catch (const Faulted&) {
    running = nullptr;
  }
}

}  // namespace

KernelBody library_kernel(const std::string& entry) {
  if (entry == "mfy_copy_strided") return {run_items<mfy_strided_job, mfy_strided_item, 0, 1>};
  if (entry == "mfy_copy_table") return {run_items<mfy_pieces_job, mfy_pieces_item, 0, 1, 2>};
  return {};
}

}  // namespace cuda_double
