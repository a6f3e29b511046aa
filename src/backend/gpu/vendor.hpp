// What tells CUDA from HIP. HIP's driver-style calls mirror CUDA's, so the code in this folder serves both. Each vendor
// fills in one table of functions and one description, and overrides the few steps that really differ.
#pragma once

#include <optional>
#include <string>

#include "backend/backend.hpp"
#include "backend/gpu/gpu_abi.hpp"
#include "base/os/process.hpp"

namespace mfy::gpu {

class Vendor;

/// A function of a driver, found at run time.
template <class... Arguments>
struct Function {
  /// Throws unless it succeeds.
  void operator()(Arguments... arguments) const { check(attempt(arguments...)); }
  Result attempt(Arguments... arguments) const;
  void check(Result result) const;
  explicit operator bool() const { return address != nullptr; }

  /// Returns whether `found` is a function.
  bool bind(const Vendor& of, const char* symbol, void* found) {
    *this = {reinterpret_cast<Result (*)(Arguments...)>(found), symbol, &of};
    return found != nullptr;
  }

  Result (*address)(Arguments...) = nullptr;
  const char* name = nullptr;
  const Vendor* vendor = nullptr;
};

/// Named as in CUDA, without the "cu".
struct Functions {
  Function<Result, const char**> GetErrorName, GetErrorString;
  Function<int*> DeviceGetCount;
  Function<char*, int, int> DeviceGetName, DeviceGetPCIBusId;
  Function<std::size_t*, int> DeviceTotalMem;
  Function<int*, int, int> DeviceGetAttribute, DeviceCanAccessPeer;
  Function<int, unsigned*, int*> DevicePrimaryCtxGetState;
  Function<> CtxSynchronize;
  Function<Address*, std::size_t> MemAlloc;
  Function<Address*, std::size_t, unsigned> MemAllocManaged;
  Function<Address> MemFree;
  Function<void**, std::size_t, unsigned> MemHostAlloc;
  Function<void*> MemFreeHost, MemHostUnregister;
  Function<void*, std::size_t, unsigned> MemHostRegister;
  Function<Address*, void*, unsigned> MemHostGetDevicePointer;
  Function<unsigned, PointerAttribute*, void**, Address> PointerGetAttributes;
  Function<Address, const void*, std::size_t, StreamHandle> MemcpyHtoDAsync;
  Function<void*, Address, std::size_t, StreamHandle> MemcpyDtoHAsync;
  Function<Address, Address, std::size_t, StreamHandle> MemcpyDtoDAsync;
  Function<const Copy2D*, StreamHandle> Memcpy2DAsync;
  Function<Address, std::uint8_t, std::size_t, StreamHandle> MemsetD8Async;
  Function<Address, std::uint16_t, std::size_t, StreamHandle> MemsetD16Async;
  Function<Address, std::uint32_t, std::size_t, StreamHandle> MemsetD32Async;
  Function<StreamHandle*, unsigned> StreamCreate;
  Function<StreamHandle> StreamDestroy, StreamSynchronize;
  Function<StreamHandle, EventHandle, unsigned> StreamWaitEvent;
  Function<StreamHandle, StreamCallback, void*, unsigned> StreamAddCallback;
  Function<StreamHandle, CaptureStatus*> StreamIsCapturing;
  Function<CaptureMode*> ThreadExchangeStreamCaptureMode;
  Function<EventHandle*, unsigned> EventCreate;
  Function<EventHandle> EventDestroy, EventQuery, EventSynchronize;
  Function<EventHandle, StreamHandle> EventRecord;
  Function<float*, EventHandle, EventHandle> EventElapsedTime;
  Function<ModuleHandle*, const void*, unsigned, JitOption*, void**> ModuleLoadDataEx;
  Function<ModuleHandle> ModuleUnload;
  Function<FunctionHandle*, ModuleHandle, const char*> ModuleGetFunction;
  Function<int*, FunctionAttribute, FunctionHandle> FuncGetAttribute;
  Function<FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, StreamHandle, void**,
           void**>
      LaunchKernel;

  // A vendor has one of these two.
  Function<const Copy3D<1>*, StreamHandle> Memcpy3DAsync;
  Function<const Copy3D<0>*, StreamHandle> DrvMemcpy3DAsync;

  // A vendor may lack these.
  Function<Address, ContextHandle, Address, ContextHandle, std::size_t, StreamHandle> MemcpyPeerAsync;
  Function<FunctionHandle, FunctionAttribute, int> FuncSetAttribute;
  Function<ContextHandle, EventHandle> CtxRecordEvent;
  template <class... Failed>  // an output that CUDA 13.0 dropped
  using Batch = Function<Address*, Address*, std::size_t*, std::size_t, BatchAttributes*, std::size_t*, std::size_t,
                         Failed..., StreamHandle>;
  Batch<std::size_t*> MemcpyBatchAsync_12080;
  Batch<> MemcpyBatchAsync_13000;
  /// Clears the error that the runtime keeps for each thread. The application would take ours for its own.
  Result (*GetLastError)() = nullptr;
};

/// What a device can do.
struct Abilities {
  bool is_integrated = false;
  bool shares_managed_memory = false;  // with the CPU, also while kernels run
  bool registers_host_memory = false;
  bool maps_host_memory = false;
  bool batches_host_memory = false;
  std::optional<unsigned> read_only_flags;  // for registering read-only memory, if it can
};

/// What a driver knows of an address.
struct PointerFacts {
  MemoryType type = MemoryType::unknown;
  unsigned managed = 0;  // a driver may write fewer bytes than this has
  int ordinal = -1;
  Address device_address = 0;
  Address start = 0;
  std::size_t size = 0;
  ContextHandle context = nullptr;  // none where peer access may not cover it, as for memory from a pool
};

struct VendorDescription {
  Api api;
  const char* name;   // "cuda"
  const char* title;  // "CUDA"
  const char* visibility_variable;
  unsigned pci_vendor;
  const char* register_invalid;  // why a pin has failed
  const char* register_out_of_memory;
  PinDomain pin_domain;
  KernelForm kernel_form;
  DlpackTypes dlpack;
  unsigned event_flags = 0;
  unsigned host_alloc_flags = 0;
  bool has_legacy_handle = true;     // else only null names the default stream
  bool has_exact_ranges = false;     // else a registration's reported range may be rounded out to pages
  bool finds_overlaps = true;        // else it registers memory twice, and loses track of one of the two
  bool splits_reservations = false;  // it reports each mapping within reserved addresses as a range of its own
  // To touch an event is to touch the stream that recorded it: that must be alive, and a graph that it is capturing is
  // spoilt.
  bool events_touch_stream = false;
  bool waits_lock_events = false;  // one thread's wait for an event blocks another's query of it
};

/// One for the life of the process. Safe from any thread once `load` has returned.
class Vendor : public Functions, public VendorDescription {
 public:
  explicit Vendor(const VendorDescription& description) : VendorDescription(description) {}
  Vendor(const Vendor&) = delete;
  Vendor& operator=(const Vendor&) = delete;
  virtual ~Vendor() = default;

  /// Opens the driver and fills in the table. Fails with not_found, and what to do, unless there is a device.
  virtual void load() = 0;
  /// "CUDA 12.4"
  virtual std::string version() const = 0;
  virtual Abilities abilities(int device) const = 0;

  // A thread has a current context. HIP has a current device in its place, for which a made-up handle stands.
  virtual ContextHandle retain(int device) const = 0;
  virtual void release(int /*device*/) const noexcept {}
  virtual Result get_current(ContextHandle& context) const noexcept = 0;
  virtual Result enter(ContextHandle context) const noexcept = 0;
  /// Undoes `enter`.
  virtual void leave(ContextHandle before) const noexcept = 0;
  /// What the application is given for a context.
  virtual void* shown(ContextHandle context) const { return context; }

  // These need a current context.
  virtual ContextHandle context_of(StreamHandle stream) const = 0;
  virtual Result enable_peer(ContextHandle peer) const = 0;
  virtual PointerFacts facts_of(Address address) const = 0;
  /// What the driver loads.
  virtual std::string image_of(const KernelSource& source, int /*device*/) const { return source.code; }
  virtual std::optional<std::vector<Parameter>> parameters_of(FunctionHandle function, std::string_view image,
                                                              std::string_view entry) const = 0;

  /// `load` has met a driver that would not be there without a card. WSL and Jetson show none on the PCI bus.
  std::atomic<bool> has_met_card{false};

  std::string error_text(Result result) const;
  [[noreturn]] void fail_call(Result result, const char* call) const;

 protected:
  /// Whether a device has an attribute, by the vendor's number for it. It has none that the driver does not know.
  bool has(int device, int attribute) const;
};

/// Finds and opens a vendor's devices.
class GpuDriver : public Driver {
 public:
  explicit GpuDriver(Vendor& vendor) : vendor_(vendor) {}
  std::vector<Description> start() override;
  bool suspects_card() const override;
  std::shared_ptr<Backend> open(Size index) override;

 private:
  Vendor& vendor_;
};

template <class Of>
struct DriverOf final : GpuDriver {
  DriverOf() : GpuDriver(per_process<Of>()) {}
};

template <class... Arguments>
Result Function<Arguments...>::attempt(Arguments... arguments) const {
  const Result result = address(arguments...);
  if (result != Result::success && result != Result::not_ready && vendor->GetLastError) vendor->GetLastError();
  return result;
}

template <class... Arguments>
void Function<Arguments...>::check(Result result) const {
  if (result != Result::success) vendor->fail_call(result, name);
}

}  // namespace mfy::gpu
