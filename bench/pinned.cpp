// A large pinned allocation that no pool can answer. Only the allocation is timed, not the free.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <thread>

#include "run.hpp"

#ifdef BENCH_WITH_CUDA
#include <memferry/interop/cuda.hpp>
#endif

namespace bench {
namespace {

/// Gives locked memory, which is freed with the pointer; null if the system will not lock that much.
using Allocate = std::function<std::shared_ptr<void>(std::size_t bytes)>;

struct Peer {
  std::string name;
  Allocate allocate;
  Target target;
};

std::shared_ptr<void> map_and_lock(std::size_t bytes) {
  void* const mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  std::shared_ptr<void> memory(mapped, [bytes](void* address) { munmap(address, bytes); });
  return mlock(mapped, bytes) == 0 ? memory : nullptr;
}

/// From the driver that memferry has opened, so that this program also starts where there is none.
template <class Function>
Function* driver_function(const char* name) {
  for (const char* library : {"libcuda.so.1", "libamdhip64.so.7", "libamdhip64.so.6"}) {
    void* const driver = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (void* const found = driver ? dlsym(driver, name) : nullptr) return reinterpret_cast<Function*>(found);
  }
  throw std::runtime_error(std::string("no loaded driver has ") + name);
}

Allocate hip_host_malloc() {
  auto* const host_malloc = driver_function<int(void**, std::size_t, unsigned)>("hipHostMalloc");
  auto* const host_free = driver_function<int(void*)>("hipHostFree");
  return [=](std::size_t bytes) {
    constexpr unsigned portable_and_mapped = 3;
    void* memory = nullptr;
    verify(host_malloc(&memory, bytes, portable_and_mapped) == 0, "hipHostMalloc succeeds");
    return std::shared_ptr<void>(memory, host_free);
  };
}

#ifdef BENCH_WITH_CUDA
Allocate cuda_host_alloc(const mf::Device& device) {
  auto* const set_current = driver_function<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
  auto* const host_alloc = driver_function<decltype(cuMemHostAlloc)>("cuMemHostAlloc");
  auto* const free_host = driver_function<decltype(cuMemFreeHost)>("cuMemFreeHost");
  return [=](std::size_t bytes) {
    void* memory = nullptr;
    verify(set_current(mf::cuda::context(device)) == CUDA_SUCCESS &&
               host_alloc(&memory, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP) == CUDA_SUCCESS,
           "cuMemHostAlloc succeeds");
    return std::shared_ptr<void>(memory, [=](void* address) {
      free_host(address);
      set_current(nullptr);
    });
  };
}
#endif

Peer peer_for(const mf::Device& device) {
  if (device.info().backend == mf::Backend::hip) return {"hipHostMalloc", hip_host_malloc(), speedup_of(4)};
#ifdef BENCH_WITH_CUDA
  if (device.info().backend == mf::Backend::cuda) return {"cuMemHostAlloc", cuda_host_alloc(device), speedup_of(4)};
#endif
  return {"mmap, mlock", map_and_lock, speedup_of(5)};
}

std::shared_ptr<void> allocate_pinned(const mf::Device& device, std::size_t bytes) {
  auto buffer = device.allocate<std::byte>(bytes, mf::Memory::pinned);
  return {buffer.locked() ? buffer.span().data() : nullptr, [device, buffer](void*) mutable {
            buffer = {};
            device.trim();
          }};
}

double seconds_to(const Allocate& allocate, std::size_t bytes) {
  std::shared_ptr<void> memory;
  const double seconds = sampling::seconds_of([&] { memory = allocate(bytes); });
  std::vector<unsigned char> pages(bytes / static_cast<std::size_t>(getpagesize()));
  verify(memory && mincore(memory.get(), bytes, pages.data()) == 0 &&
             std::ranges::all_of(pages, [](unsigned char state) { return (state & 1) != 0; }),
         "every page is locked and resident");
  return seconds;
}

}  // namespace

void pinned_group(Run& run) {
  const mf::Device device = mf::Device::open(run.device());
  run.begin("Pinned allocation", device);
  const std::size_t bytes = run.scaled(512 * mib, 2 * mib);
  const Allocate ours = [&](std::size_t size) { return allocate_pinned(device, size); };
  const Peer peer = peer_for(device);
  if (!ours(bytes)) return skip(size_name(bytes), "the system will not lock that much; see ulimit -l");

  const auto measure = [&](const char* state, std::size_t rounds, Target target, const auto& before) {
    const auto sampler = [&](const Allocate& allocate) -> sampling::Sampler {
      return [&] {
        before(allocate);
        return seconds_to(allocate, bytes);
      };
    };
    const auto seconds = sampling::interleave({sampler(ours), sampler(peer.allocate)}, rounds);
    run.compare(size_name(bytes) + state, {"memferry", seconds[0]}, {peer.name, seconds[1]}, target);
  };
  measure(", warm pages", run.scaled(11, 1), peer.target, [&](const Allocate& allocate) { allocate(bytes); });
  // A virtual machine may hand idle pages back to its host, and then fills them slowly whatever the method.
  const std::chrono::seconds idle(run.scaled(4, 0));
  measure(", after idling", run.scaled(3, 1), {}, [&](const Allocate&) { std::this_thread::sleep_for(idle); });
}

}  // namespace bench
