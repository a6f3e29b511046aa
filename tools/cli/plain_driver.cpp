#include "plain_driver.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <cstring>

#include "host_memory.hpp"

namespace cli {
namespace {

class HeapBuffer final : public PlainBuffer {
 public:
  explicit HeapBuffer(std::size_t bytes) : memory_(bytes) {}
  void upload(ConstBytes from) override { std::memcpy(memory_.span().data(), from.data(), from.size()); }
  void download(Bytes to) override { std::memcpy(to.data(), memory_.span().data(), to.size()); }

 private:
  HeapBytes memory_;
};

/// For the devices that have no driver.
class PlainHost final : public PlainDriver {
 public:
  std::unique_ptr<PlainBuffer> allocate(std::size_t bytes) override { return std::make_unique<HeapBuffer>(bytes); }
  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) override {
    const auto pages = std::make_shared<HugePages>(bytes);
    mlock(pages->span().data(), bytes);  // a CPU copies as fast if this is refused
    return {pages, pages->span().data()};
  }
  const char* upload_calls() const override { return "memcpy"; }
  const char* download_calls() const override { return "memcpy"; }
};

}  // namespace

std::unique_ptr<PlainDriver> plain_driver_for(const mf::Device& device) {
  const mf::Backend backend = device.info().backend;
  if (backend == mf::Backend::opencl) return plain_opencl(device);
  if (backend == mf::Backend::cuda || backend == mf::Backend::hip) return plain_gpu(device);
  return std::make_unique<PlainHost>();
}

void* driver_function(const char* library, const char* name) {
  std::pair<std::string_view, const char*> search{library, nullptr};
  const auto visit = [](dl_phdr_info* loaded, std::size_t, void* given) {
    auto& [wanted, path] = *static_cast<decltype(search)*>(given);
    if (std::string_view(loaded->dlpi_name).find(wanted) != std::string_view::npos) path = loaded->dlpi_name;
    return path ? 1 : 0;
  };
  void* const handle = dlopen(dl_iterate_phdr(visit, &search) != 0 ? search.second : library, RTLD_NOW);
  void* const function = handle ? dlsym(handle, name) : nullptr;
  if (!function) throw std::runtime_error(std::string("cannot find ") + name + " in " + library);
  return function;
}

}  // namespace cli
