// The plain calls of CUDA and of HIP, which take the same arguments.
#include <memferry/c/native.h>

#include "plain_driver.hpp"

namespace cli {
namespace {

struct Names {
  const char* library;
  const char *select, *create_stream, *destroy_stream, *synchronize, *allocate, *free, *allocate_host, *free_host;
  const char *upload, *download, *upload_calls, *download_calls;
};

// cuMemcpyHtoD may return before pageable data has arrived, so it would need the wait too.
constexpr Names cuda_names{"libcuda.so",           "cuCtxSetCurrent",     "cuStreamCreate",
                           "cuStreamDestroy_v2",   "cuStreamSynchronize", "cuMemAlloc_v2",
                           "cuMemFree_v2",         "cuMemHostAlloc",      "cuMemFreeHost",
                           "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoH_v2",     "cuMemcpyHtoDAsync, cuStreamSynchronize",
                           "cuMemcpyDtoH"};
constexpr Names hip_names{"libamdhip64",
                          "hipSetDevice",
                          "hipStreamCreateWithFlags",
                          "hipStreamDestroy",
                          "hipStreamSynchronize",
                          "hipMalloc",
                          "hipFree",
                          "hipHostMalloc",
                          "hipHostFree",
                          "hipMemcpyHtoDAsync",
                          "hipMemcpyDtoH",
                          "hipMemcpyHtoDAsync, hipStreamSynchronize",
                          "hipMemcpyDtoH"};

template <class... Arguments>
class Call {
 public:
  Call(const Names& names, const char* name)
      : name_(name), function_(reinterpret_cast<int (*)(Arguments...)>(driver_function(names.library, name))) {}

  void operator()(Arguments... arguments) const {
    if (const int result = function_(arguments...); result != 0) {
      throw std::runtime_error(std::string("the plain ") + name_ + " failed with error " + std::to_string(result));
    }
  }
  auto unchecked() const { return function_; }

 private:
  const char* name_;
  int (*function_)(Arguments...);
};

/// It shares memferry's context, as a second one would make the GPU switch between the two. The context stays current
/// on this thread, as in any CUDA program.
class PlainGpu final : public PlainDriver {
 public:
  explicit PlainGpu(const mf::Device& device) : device_(device), names_(is_cuda() ? cuda_names : hip_names) {
    void* context = nullptr;
    void* number = nullptr;
    mf::detail::check(
        mfy_device_native(device.c_handle(), static_cast<mfy_backend>(device.info().backend), &context, &number));
    if (is_cuda()) {
      Call<void*>(names_, names_.select)(context);
    } else {
      Call<int>(names_, names_.select)(static_cast<int>(reinterpret_cast<std::intptr_t>(number)));
    }
    constexpr unsigned non_blocking = 1;
    void* stream = nullptr;
    Call<void**, unsigned>(names_, names_.create_stream)(&stream, non_blocking);
    stream_.reset(stream, Call<void*>(names_, names_.destroy_stream).unchecked());
  }

  std::unique_ptr<PlainBuffer> allocate(std::size_t bytes) override {
    void* address = nullptr;
    allocate_(&address, bytes);
    return std::make_unique<Buffer>(*this, std::shared_ptr<void>(address, free_.unchecked()));
  }
  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) override {
    void* data = nullptr;
    allocate_host_(&data, bytes, 0);
    return {static_cast<std::byte*>(data), free_host_.unchecked()};
  }
  const char* upload_calls() const override { return names_.upload_calls; }
  const char* download_calls() const override { return names_.download_calls; }

 private:
  struct Buffer final : PlainBuffer {
    Buffer(const PlainGpu& of, std::shared_ptr<void> at) : gpu(of), address(std::move(at)) {}
    void upload(ConstBytes from) override {
      gpu.upload_(address.get(), from.data(), from.size(), gpu.stream_.get());
      gpu.synchronize_(gpu.stream_.get());
    }
    void download(Bytes to) override { gpu.download_(to.data(), address.get(), to.size()); }

    const PlainGpu& gpu;
    std::shared_ptr<void> address;
  };

  bool is_cuda() const { return device_.info().backend == mf::Backend::cuda; }

  mf::Device device_;  // keeps the context alive
  const Names& names_;
  Call<void**, std::size_t> allocate_{names_, names_.allocate};
  Call<void**, std::size_t, unsigned> allocate_host_{names_, names_.allocate_host};
  Call<void*> free_{names_, names_.free}, free_host_{names_, names_.free_host},
      synchronize_{names_, names_.synchronize};
  Call<void*, const void*, std::size_t, void*> upload_{names_, names_.upload};
  Call<void*, void*, std::size_t> download_{names_, names_.download};
  std::shared_ptr<void> stream_;
};

}  // namespace

std::unique_ptr<PlainDriver> plain_gpu(const mf::Device& device) { return std::make_unique<PlainGpu>(device); }

}  // namespace cli
