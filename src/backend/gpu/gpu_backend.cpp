// Finding a vendor's devices and opening one.
#include <array>
#include <map>

#include "backend/gpu/gpu_fences.hpp"
#include "backend/gpu/gpu_memory.hpp"
#include "backend/gpu/gpu_program.hpp"
#include "backend/gpu/gpu_queue.hpp"
#include "base/os/pci.hpp"

namespace mfy::gpu {
namespace {

int numa_node_of(const Vendor& api, int device) {
  std::array<char, 32> bus{};
  if (api.DeviceGetPCIBusId.attempt(bus.data(), bus.size() - 1, device) != Result::success) return any_numa_node;
  return numa_node_of_card(bus.data());
}

Description describe(const Vendor& api, int device) {
  const Abilities can = api.abilities(device);
  std::array<char, 256> model{};
  api.DeviceGetName(model.data(), model.size() - 1, device);
  std::size_t memory = 0;
  api.DeviceTotalMem(&memory, device);

  Description gpu;
  gpu.api = api.api;
  gpu.kind = can.is_integrated ? DeviceKind::integrated_gpu : DeviceKind::discrete_gpu;
  gpu.name = text(api.name, ":", device);
  gpu.model = model.data();
  gpu.driver = api.version();
  gpu.memory_bytes = gpu.max_buffer_bytes = memory;
  gpu.numa_node = numa_node_of(api, device);
  gpu.offers_shared = can.shares_managed_memory;
  if (can.maps_host_memory && can.registers_host_memory) {
    gpu.import_rule.support = can.is_integrated ? ImportSupport::fast : ImportSupport::slow;
  }
  gpu.import_method = ImportMethod::pinned;
  gpu.pin_domain = api.pin_domain;
  gpu.kernel_form = api.kernel_form;
  gpu.dlpack = api.dlpack;
  gpu.has_addresses = gpu.knows_pointers = gpu.runs_host_work = gpu.fences_all_work = true;
  gpu.locks_copy_pages = true;  // Linux unshares such pages for any long-term pin
  gpu.max_fill_pattern = 4;
  // Pageable memory is staged at any size. The driver does not promise to have read it when an upload returns, so that
  // route costs a wait for the device. A download waits for the stream inside the call that queues it, and so holds
  // locks, ours and the driver's, that other threads need.
  gpu.stage_uploads_from = gpu.stage_downloads_from = 0;
  return gpu;
}

class GpuBackend final : public Backend {
 public:
  GpuBackend(const Vendor& api, int device)
      : api_(api),
        description_(with_settings(describe(api, device))),
        context_(std::make_shared<Context>(api, device)) {}

  const Description& description() const override { return description_; }

  std::unique_ptr<Storage> allocate(Memory memory, Size bytes, Size alignment) override {
    if (memory == Memory::pinned) return allocate_pinned(context_, bytes, alignment, description_.numa_node);
    return allocate_on_device(context_, memory == Memory::shared, bytes, alignment);
  }

  std::shared_ptr<Queue> create_queue() override { return gpu::create_queue(context_); }

  std::shared_ptr<Fence> fence_all_work() override { return fence_all_contexts(api_); }

  bool reaches(Backend& other) override {
    const auto* peer = dynamic_cast<GpuBackend*>(&other);
    if (!peer || &peer->api_ != &api_) return false;
    int possible = 0;
    if (api_.DeviceCanAccessPeer.attempt(&possible, context_->device(), peer->context_->device()) != Result::success)
      return false;
    if (possible == 0) return false;
    const std::lock_guard lock(mutex_);
    std::weak_ptr<Context>& enabled = peers_[peer->context_->device()];
    if (enabled.lock() == peer->context_) return true;
    const Current current(*context_);
    const Result result = api_.enable_peer(peer->context_->get());
    if (result != Result::success && result != Result::peer_access_already_enabled) return false;
    enabled = peer->context_;
    return true;
  }

  LockResult lock(Range range, PageKind pages) override { return register_host(*context_, range, pages.read_only); }
  void unlock(Range range) noexcept override { unregister_host(*context_, range); }
  std::optional<ForeignRange> find_foreign(Range range) override { return known_range(*context_, range); }

  std::unique_ptr<Program> build(const KernelSource& source) override { return load_program(context_, source); }

  std::shared_ptr<Queue> adopt_queue(void* queue) override {
    return gpu::adopt_queue(context_, static_cast<StreamHandle>(queue));
  }
  std::unique_ptr<Storage> adopt_memory(void* handle, Size bytes) override {
    return adopt_pointer(context_, address_of(handle), bytes);
  }
  NativeDevice native() const override {
    return {api_.shown(context_->get()), pointer_at(static_cast<Size>(context_->device()))};
  }

 private:
  const Vendor& api_;
  Description description_;
  std::shared_ptr<Context> context_;
  std::mutex mutex_;  // guards peers_
  std::map<int, std::weak_ptr<Context>> peers_;
};

}  // namespace

std::vector<Description> GpuDriver::start() {
  vendor_.load();
  int count = 0;
  vendor_.DeviceGetCount(&count);
  std::vector<Description> all(static_cast<Size>(count));
  for (int device = 0; device < count; ++device) all[static_cast<Size>(device)] = describe(vendor_, device);
  return all;
}

bool GpuDriver::suspects_card() const {
  // An empty list, or -1, is how users ask for the CPU.
  const char* const visible = std::getenv(vendor_.visibility_variable);
  if (visible && (*visible == '\0' || *visible == '-')) return false;
  return vendor_.has_met_card || has_card_of(vendor_.pci_vendor);
}

std::shared_ptr<Backend> GpuDriver::open(Size index) {
  return std::make_shared<GpuBackend>(vendor_, static_cast<int>(index));
}

}  // namespace mfy::gpu
