// NVIDIA's driver, for the code in backend/gpu.
#include "backend/cuda/cuda_abi.hpp"
#include "backend/cuda/ptx_entry.hpp"
#include "base/os/shared_library.hpp"

namespace mfy::cuda {
namespace {

using namespace gpu;

constexpr int oldest_driver = 12000;
constexpr const char* no_gpu = "NVIDIA's driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES";

/// "12.4" for 12040.
std::string version_text(int version) { return text(version / 1000, ".", version % 1000 / 10); }

void check_start(Result result) {
  switch (result) {
    case Result::success: return;
    case Result::stub_library:
      fail(Code::not_found, "libcuda.so.1 is the CUDA toolkit's stub; take its stubs folder off the library path and",
           " install NVIDIA's driver");
    case Result::no_device: fail(Code::not_found, no_gpu);
    case Result::driver_mismatch:
    case Result::compatibility_not_supported:
      fail(Code::not_found, "libcuda.so.1 does not match NVIDIA's kernel module (CUDA error ", static_cast<int>(result),
           "); reboot after a driver update, or take the compatibility package off the library path");
    case Result::system_not_ready:
      fail(Code::not_found, "the GPUs are not ready (CUDA error 802); a machine with NVSwitch needs the",
           " nvidia-fabricmanager service, at the driver's version");
    case Result::not_initialized:
      fail(Code::not_found, "cuInit failed with CUDA error 3, as it does in a child forked after CUDA started");
    default: fail(Code::not_found, "cuInit failed with CUDA error ", static_cast<int>(result), "; check nvidia-smi");
  }
}

class Cuda final : public Vendor, OwnFunctions {
 public:
  Cuda()
      : Vendor({.api = Api::cuda,
                .name = "cuda",
                .title = "CUDA",
                .visibility_variable = "CUDA_VISIBLE_DEVICES",
                .pci_vendor = 0x10DE,
                .register_invalid = "cuMemHostRegister gave CUDA_ERROR_INVALID_VALUE",
                .register_out_of_memory = "cuMemHostRegister gave CUDA_ERROR_OUT_OF_MEMORY",
                .pin_domain = PinDomain::cuda,
                .kernel_form = KernelForm::cuda,
                .dlpack = {DlpackTypes::Type::cuda, DlpackTypes::Type::cuda_host, DlpackTypes::Type::cuda_managed}}) {}

  void load() override {
    const SharedLibrary driver("libcuda.so.1");  // libcuda.so may be the toolkit's stub
    if (!driver) fail(Code::not_found, "the CUDA driver did not open (", driver.error(), "); install NVIDIA's driver");
    // These two have only ever had one ABI, and they tell why the rest may be missing.
    Init init = nullptr;
    DriverGetVersion get_version = nullptr;
    if (!driver.find("cuInit", init) || !driver.find("cuDriverGetVersion", get_version)) {
      fail(Code::not_found, "libcuda.so.1 is not a CUDA driver: it lacks cuInit");
    }
    const Result started = init(0);
    has_met_card = started != Result::no_device && started != Result::stub_library;
    check_start(started);
    GetProcAddress get_address = nullptr;
    if (get_version(&version_) != Result::success || version_ < oldest_driver ||
        !driver.find("cuGetProcAddress_v2", get_address)) {
      fail(Code::not_found, "NVIDIA's driver supports CUDA ", version_text(version_), " and memferry needs ",
           version_text(oldest_driver), "; update the driver");
    }
    find_functions(get_address);
    int count = 0;
    DeviceGetCount(&count);
    if (count == 0) fail(Code::not_found, no_gpu);
  }

  std::string version() const override { return "CUDA " + version_text(version_); }

  Abilities abilities(int device) const override {
    Abilities can;
    can.is_integrated = has(device, integrated);
    // Without concurrent access, the CPU faults on any managed memory while any kernel in the process runs.
    can.shares_managed_memory = has(device, managed_memory) && has(device, concurrent_managed_access);
    can.registers_host_memory = has(device, host_register_supported);
    can.maps_host_memory = has(device, can_map_host_memory);
    // A batch has been reported to fault on registered memory whose device address is not its host address.
    can.batches_host_memory = has(device, can_use_host_pointer_for_registered_mem);
    if (has(device, read_only_host_register_supported)) can.read_only_flags = host_read_only;
    if (has(device, pageable_memory_access_uses_host_page_tables)) can.read_only_flags = 0;
    return can;
  }

  ContextHandle retain(int device) const override {
    ContextHandle context = nullptr;
    DevicePrimaryCtxRetain(&context, device);
    return context;
  }
  void release(int device) const noexcept override { DevicePrimaryCtxRelease.attempt(device); }
  Result get_current(ContextHandle& context) const noexcept override { return CtxGetCurrent.attempt(&context); }
  Result enter(ContextHandle context) const noexcept override { return CtxPushCurrent.attempt(context); }
  void leave(ContextHandle popped) const noexcept override { CtxPopCurrent.attempt(&popped); }
  Result enable_peer(ContextHandle peer) const override { return CtxEnablePeerAccess.attempt(peer, 0); }

  ContextHandle context_of(StreamHandle stream) const override {
    ContextHandle context = nullptr;
    StreamGetCtx(stream, &context);
    return context;
  }

  PointerFacts facts_of(Address address) const override {
    using enum PointerAttribute;
    PointerFacts facts;  // for ordinary memory the driver leaves some of these unwritten
    std::array asked{memory_type, is_managed, ordinal, device_address, range_start, range_size, context};
    std::array<void*, asked.size()> answers{&facts.type,  &facts.managed, &facts.ordinal, &facts.device_address,
                                            &facts.start, &facts.size,    &facts.context};
    const Result result = PointerGetAttributes.attempt(asked.size(), asked.data(), answers.data(), address);
    return result == Result::success ? facts : PointerFacts{};
  }

  std::optional<std::vector<Parameter>> parameters_of(FunctionHandle function, std::string_view image,
                                                      std::string_view entry) const override {
    if (!FuncGetParamInfo) return ptx_parameters(image, entry);
    std::vector<Parameter> parameters;
    std::size_t offset = 0;
    std::size_t size = 0;
    for (;;) {
      const Result result = FuncGetParamInfo.attempt(function, parameters.size(), &offset, &size);
      if (result == Result::invalid_value) return parameters;  // one past the last
      FuncGetParamInfo.check(result);
      parameters.push_back({std::nullopt, size});
    }
  }

 private:
  void find_functions(GetProcAddress get_address) {
    const auto find = [&](auto& function, const char* symbol, int version) {
      void* found = nullptr;
      return version <= version_ &&
             get_address(symbol, &found, version, with_legacy_stream, nullptr) == Result::success &&
             function.bind(*this, symbol, found);
    };
#define MFY_FIND(name, version) \
  if (!find(name, "cu" #name, version)) fail(Code::not_found, "NVIDIA's driver lacks cu" #name "; update it");
    MFY_CUDA_FUNCTIONS(MFY_FIND)
#undef MFY_FIND
#define MFY_FIND(name, version) find(name, "cu" #name, version);
    MFY_LATER_CUDA_FUNCTIONS(MFY_FIND)
#undef MFY_FIND
    if (!find(MemcpyBatchAsync_13000, "cuMemcpyBatchAsync", 13000))
      find(MemcpyBatchAsync_12080, "cuMemcpyBatchAsync", 12080);
  }

  int version_ = 0;
};

}  // namespace
}  // namespace mfy::cuda

namespace mfy {
Driver& cuda_driver() { return per_process<gpu::DriverOf<cuda::Cuda>>(); }
}  // namespace mfy
