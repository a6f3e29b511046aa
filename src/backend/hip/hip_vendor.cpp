// AMD's HIP runtime, for the code in backend/gpu.
#include <algorithm>

#include "backend/hip/code_object.hpp"
#include "backend/hip/hip_abi.hpp"
#include "backend/hip/hiprtc.hpp"
#include "base/os/shared_library.hpp"
#include "base/settings.hpp"

namespace mfy::hip {
namespace {

using namespace gpu;

// Each major version may change the ABI, so one that is newer than these is refused too. Newest first.
constexpr std::array known_versions{7, 6};
constexpr int major_step = 10'000'000;
constexpr int minor_step = 100'000;

/// Two runtimes in one process know nothing of each other's memory. So one that is loaded already wins, such as the
/// copy that PyTorch brings under a name of its own.
SharedLibrary open_runtime() {
  if (const std::string loaded = loaded_library("libamdhip64"); !loaded.empty()) return SharedLibrary(loaded.c_str());
  std::string why;
  for (const std::string& folder : {std::string(), text_setting("ROCM_PATH").value_or("/opt/rocm") + "/lib/"}) {
    for (const int major : known_versions) {
      SharedLibrary library(text(folder, "libamdhip64.so.", major).c_str());
      if (library) return library;
      // A file that is there and does not load tells more than one that is missing.
      if (why.empty() || !library.error().ends_with("No such file or directory")) why = library.error();
    }
  }
  fail(Code::not_found, "the HIP runtime did not open (", why,
       "); install ROCm 6 or 7, or set ROCM_PATH to where it is");
}

ContextHandle handle_for(int device) {
  return reinterpret_cast<ContextHandle>(pointer_at(static_cast<Size>(device) + 1));
}
int device_of(ContextHandle context) { return static_cast<int>(address_of(context)) - 1; }

class Hip final : public Vendor, OwnFunctions {
 public:
  Hip()
      : Vendor({.api = Api::hip,
                .name = "hip",
                .title = "HIP",
                .visibility_variable = "HIP_VISIBLE_DEVICES",
                .pci_vendor = 0x1002,
                .register_invalid = "hipHostRegister gave hipErrorInvalidValue",
                .register_out_of_memory = "hipHostRegister gave hipErrorOutOfMemory",
                .pin_domain = PinDomain::hip,
                .kernel_form = KernelForm::hip,
                .dlpack = {DlpackTypes::Type::rocm, DlpackTypes::Type::rocm_host},
                // So that the CPU sees what was written to host memory before an event, whoever allocated it.
                .event_flags = event_release_to_system,
                .host_alloc_flags = host_coherent,
                .has_legacy_handle = false,  // before ROCm 6.2
                .has_exact_ranges = true,
                .finds_overlaps = false,
                .splits_reservations = true,
                .events_touch_stream = true,
                .waits_lock_events = true}) {}

  void load() override {
    const SharedLibrary runtime = open_runtime();
    RuntimeGetVersion get_version = nullptr;
    if (!runtime.find("hipRuntimeGetVersion", get_version) || get_version(&version_) != Result::success) {
      fail(Code::not_found, runtime.path(), " does not tell its version; install ROCm 6 or 7");
    }
    if (std::ranges::find(known_versions, version_ / major_step) == known_versions.end()) {
      fail(Code::not_found, runtime.path(), " is ", version(), "; install ROCm 6 or 7");
    }
    const auto find = [&](const char* symbol) {
      void* found = nullptr;
      if (!runtime.find(symbol, found))
        fail(Code::not_found, runtime.path(), " lacks ", symbol, "; install ROCm 6 or 7");
      return found;
    };
#define MFY_FIND(member, symbol) member.bind(*this, "hip" #symbol, find("hip" #symbol));
    MFY_HIP_FUNCTIONS(MFY_FIND)
#undef MFY_FIND
    GetLastError = reinterpret_cast<decltype(GetLastError)>(find("hipGetLastError"));
    path_ = runtime.path();
    int count = 0;
    if (DeviceGetCount.attempt(&count) != Result::success || count == 0) {
      fail(Code::not_found, version(),
           " finds no GPU; check rocminfo, HIP_VISIBLE_DEVICES, and that you may open /dev/kfd");
    }
  }

  std::string version() const override {
    return text("HIP ", version_ / major_step, ".", version_ % major_step / minor_step);
  }

  Abilities abilities(int device) const override {
    Abilities can;
    can.is_integrated = has(device, integrated);
    can.shares_managed_memory = has(device, managed_memory) && has(device, concurrent_managed_access);
    can.registers_host_memory = true;
    can.maps_host_memory = has(device, can_map_host_memory);
    return can;
  }

  ContextHandle retain(int device) const override { return handle_for(device); }
  Result get_current(ContextHandle& context) const noexcept override {
    int device = 0;
    const Result result = GetDevice.attempt(&device);
    context = handle_for(device);
    return result;
  }
  Result enter(ContextHandle context) const noexcept override { return SetDevice.attempt(device_of(context)); }
  void leave(ContextHandle before) const noexcept override { enter(before); }
  void* shown(ContextHandle) const override { return nullptr; }
  Result enable_peer(ContextHandle peer) const override { return DeviceEnablePeerAccess.attempt(device_of(peer), 0); }

  ContextHandle context_of(StreamHandle stream) const override {
    int device = 0;
    StreamGetDevice(stream, &device);
    return handle_for(device);
  }

  PointerFacts facts_of(Address address) const override {
    using enum PointerAttribute;
    PointerFacts facts;
    // Not the memory's type: to answer that for ordinary memory, ROCm 6.0 and 6.1 follow its first bytes as a pointer.
    void* on_host = nullptr;
    std::array asked{host_address, is_managed, ordinal, device_address, range_start};
    std::array<void*, asked.size()> answers{static_cast<void*>(&on_host), &facts.managed, &facts.ordinal,
                                            &facts.device_address, &facts.start};
    // The attribute for the size has only 32 bits.
    Address base = 0;
    if (PointerGetAttributes.attempt(asked.size(), asked.data(), answers.data(), address) != Result::success ||
        facts.ordinal < 0 || MemGetAddressRange.attempt(&base, &facts.size, address) != Result::success) {
      return {};
    }
    facts.type = on_host ? MemoryType::host : MemoryType::device;
    // Host memory that another of ROCm's libraries has locked looks like device memory, but has no base.
    return on_host || base != 0 ? facts : PointerFacts{};
  }

  std::string image_of(const KernelSource& source, int device) const override {
    if (is_code_object(source)) return source.code;
    DeviceProperties properties;
    GetDeviceProperties(&properties, device);
    return compile(source, properties.architecture.data(), path_, version_ / major_step);
  }

  std::optional<std::vector<Parameter>> parameters_of(FunctionHandle, std::string_view image,
                                                      std::string_view entry) const override {
    return code_object_parameters(image, entry);
  }

 private:
  int version_ = 0;
  std::string path_;
};

}  // namespace
}  // namespace mfy::hip

namespace mfy {
Driver& hip_driver() { return per_process<gpu::DriverOf<hip::Hip>>(); }
}  // namespace mfy
