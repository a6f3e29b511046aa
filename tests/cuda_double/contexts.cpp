#include "contexts.hpp"

#include <cstdio>

#include "address_space.hpp"
#include "call.hpp"
#include "capture.hpp"
#include "modules.hpp"
#include "scheduler.hpp"
#include "streams.hpp"
#include "versioned_api.hpp"

namespace cuda_double {
namespace {

// A primary context keeps its handle from one life to the next.
constexpr std::uintptr_t first_handle = 0x5000'0000'0000;
constexpr std::uintptr_t handle_step = 0x100;

CUcontext handle_for(int ordinal) {
  return reinterpret_cast<CUcontext>(first_handle + static_cast<std::uintptr_t>(ordinal) * handle_step);
}

int ordinal_of(CUcontext handle) {
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(handle) - first_handle;
  require(offset % handle_step == 0 && offset / handle_step < driver().devices.size(), CUDA_ERROR_INVALID_CONTEXT);
  return static_cast<int>(offset / handle_step);
}

CUcontext current_handle() {
  const ThreadState& thread = this_thread();
  return thread.depth == 0 ? nullptr : handle_for(thread.context_stack[thread.depth - 1]);
}

std::shared_ptr<Context> given_or_current(CUcontext handle) {
  return context_at(handle != nullptr ? handle : current_handle());
}

void push(int ordinal) {
  ThreadState& thread = this_thread();
  require(thread.depth < ThreadState::max_depth, CUDA_ERROR_OUT_OF_MEMORY);
  thread.context_stack[thread.depth++] = ordinal;
}

bool can_access_peer(int ordinal, int peer) { return ordinal != peer && driver().settings.peers_allowed; }

void get_device(CUdevice* device, CUcontext handle) {
  const auto context = given_or_current(handle);
  require(device != nullptr);
  *device = context->device;
}

void synchronize_context(CUcontext handle) {
  const auto context = given_or_current(handle);
  std::vector<Mark> marks;
  for (const auto& stream : context->streams) {
    refuse_if_capturing(*stream);
    marks.push_back(end_of(stream));
  }
  refuse_if_unsafe();
  wait_for(marks);
  require_success(context->fault);
}

}  // namespace

Device& device_at(int ordinal) {
  require(static_cast<std::size_t>(ordinal) < driver().devices.size(), CUDA_ERROR_INVALID_DEVICE);
  return driver().devices[static_cast<std::size_t>(ordinal)];
}

int attribute_of(int ordinal, CUdevice_attribute attribute) { return device_at(ordinal).attributes[attribute]; }

CUcontext handle_of(const Context& context) { return handle_for(context.device); }

const std::shared_ptr<Context>& make_primary(int ordinal) {
  Device& device = device_at(ordinal);
  if (!device.primary) {
    auto context = std::make_shared<Context>();
    context->device = ordinal;
    context->id = ++driver().last_id;
    context->legacy = add_stream(context, true);
    device.primary = std::move(context);
  }
  return device.primary;
}

std::shared_ptr<Context> context_at(CUcontext handle) {
  auto context = device_at(ordinal_of(handle)).primary;
  require(context != nullptr, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return context;
}

std::shared_ptr<Context> current_context_or_null() {
  return current_handle() == nullptr ? nullptr : device_at(ordinal_of(current_handle())).primary;
}

std::shared_ptr<Context> current_context() { return context_at(current_handle()); }

std::shared_ptr<Context> healthy_context() {
  auto context = current_context();
  require_success(context->fault);
  return context;
}

void synchronize_implicitly() {
  const auto context = driver().settings.frees_wait ? current_context_or_null() : nullptr;
  if (!context) return;
  std::vector<Mark> marks;
  for (const auto& stream : context->streams) marks.push_back(end_of(stream));
  wait_for(marks);
}

std::vector<Command> destroy_context(Device& device) {
  const std::shared_ptr<Context> context = std::move(device.primary);
  device.retains = 0;
  // After a fault or a shutdown the owner had no way to free anything.
  const bool owner_could_free = context->fault == CUDA_SUCCESS && !driver().settings.shut_down;
  for (const auto& stream : context->streams) leave_capture(*stream);
  std::vector<Command> callbacks = abandon_work(*context);
  const std::size_t objects =
      remove_blocks_of(*context) + remove_streams_and_events_of(*context) + remove_modules_of(*context);
  if (owner_could_free) driver().reclaimed += objects;
  return callbacks;
}

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuDeviceGetCount(int* count) {
  return serve("cuDeviceGetCount", [&] {
    require(count != nullptr);
    *count = static_cast<int>(driver().devices.size());
  });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return serve("cuDeviceGet", [&] {
    device_at(ordinal);
    require(device != nullptr);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int capacity, CUdevice device) {
  return serve("cuDeviceGetName", [&] {
    device_at(device);
    require(name != nullptr && capacity > 0);
    std::snprintf(name, static_cast<std::size_t>(capacity), "CUDA driver double (no GPU)");
  });
}

CUresult cuDeviceGetPCIBusId(char* id, int capacity, CUdevice device) {
  return serve("cuDeviceGetPCIBusId", [&] {
    const auto bus = static_cast<unsigned>(attribute_of(device, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID));
    require(id != nullptr && capacity > 0);
    // An unusual domain, so that the id does not lead to some real device in sysfs.
    require(std::snprintf(id, static_cast<std::size_t>(capacity), "D0B1:%02X:00.0", bus) < capacity);
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return serve("cuDeviceTotalMem", [&] {
    require(bytes != nullptr);
    *bytes = device_at(device).total_memory;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return serve("cuDeviceGetAttribute", [&] {
    require(value != nullptr && attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX);
    *value = attribute_of(device, attribute);
  });
}

CUresult cuDeviceCanAccessPeer(int* possible, CUdevice device, CUdevice peer) {
  return serve("cuDeviceCanAccessPeer", [&] {
    device_at(device);
    device_at(peer);
    require(possible != nullptr);
    *possible = can_access_peer(device, peer) ? 1 : 0;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice ordinal) {
  return serve("cuDevicePrimaryCtxRetain", [&] {
    Device& device = device_at(ordinal);
    require(handle != nullptr);
    make_primary(ordinal);
    ++device.retains;
    *handle = handle_for(ordinal);
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice ordinal) {
  return serve("cuDevicePrimaryCtxRelease", [&] {
    Device& device = device_at(ordinal);
    require(device.retains > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (--device.retains > 0) return;
    for (Command& callback : destroy_context(device)) run_work(callback, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return serve("cuDevicePrimaryCtxGetState", [&] {
    require(flags != nullptr && active != nullptr);
    *active = device_at(device).primary ? 1 : 0;
    *flags = CU_CTX_SCHED_AUTO;
  });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  return serve("cuCtxPushCurrent", [&] { push(ordinal_of(handle)); });
}

CUresult cuCtxPopCurrent(CUcontext* handle) {
  return serve("cuCtxPopCurrent", [&] {
    require(this_thread().depth > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (handle != nullptr) *handle = current_handle();
    --this_thread().depth;
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return serve("cuCtxGetCurrent", [&] {
    require(handle != nullptr);
    *handle = current_handle();
  });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return serve("cuCtxSetCurrent", [&] {
    const int ordinal = handle != nullptr ? ordinal_of(handle) : 0;
    if (this_thread().depth > 0) --this_thread().depth;
    if (handle != nullptr) push(ordinal);
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return serve("cuCtxGetDevice", [&] { get_device(device, nullptr); });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext handle) {
  return serve("cuCtxGetDevice", [&] {
    require_driver(13000, "cuCtxGetDevice_v2");
    get_device(device, handle);
  });
}

CUresult cuCtxSynchronize() {
  return serve("cuCtxSynchronize", [] { synchronize_context(nullptr); });
}

CUresult cuCtxSynchronize_v2(CUcontext handle) {
  return serve("cuCtxSynchronize", [&] {
    require_driver(13000, "cuCtxSynchronize_v2");
    synchronize_context(handle);
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer_handle, unsigned flags) {
  return serve("cuCtxEnablePeerAccess", [&] {
    const auto context = healthy_context();
    const auto peer = device_at(ordinal_of(peer_handle)).primary;
    require(peer != nullptr && peer != context, CUDA_ERROR_INVALID_CONTEXT);
    require(flags == 0);
    require(can_access_peer(context->device, peer->device), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    require(context->peers.insert(peer->id).second, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  });
}
