#include <memferry/interop/cuda.h>

#include "plain_driver.hpp"

namespace cli {
namespace {

// cuda.h renames a function to the symbol of its current ABI, and the detour lets it do so before the name is quoted.
#define CLI_QUOTED(symbol) #symbol
// NOLINTBEGIN(bugprone-macro-parentheses): a declarator
#define CLI_CUDA_FUNCTION(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(driver_function("libcuda.so.1", CLI_QUOTED(name)))
// NOLINTEND(bugprone-macro-parentheses)

struct CudaFunctions {
  CLI_CUDA_FUNCTION(cuGetErrorName);
  CLI_CUDA_FUNCTION(cuCtxSetCurrent);
  CLI_CUDA_FUNCTION(cuStreamCreate);
  CLI_CUDA_FUNCTION(cuStreamDestroy);
  CLI_CUDA_FUNCTION(cuStreamSynchronize);
  CLI_CUDA_FUNCTION(cuMemAlloc);
  CLI_CUDA_FUNCTION(cuMemFree);
  CLI_CUDA_FUNCTION(cuMemHostAlloc);
  CLI_CUDA_FUNCTION(cuMemFreeHost);
  CLI_CUDA_FUNCTION(cuMemcpyHtoDAsync);
  CLI_CUDA_FUNCTION(cuMemcpyDtoH);

  void check(CUresult result, const char* call) const {
    if (result == CUDA_SUCCESS) return;
    const char* name = nullptr;
    const bool known = cuGetErrorName(result, &name) == CUDA_SUCCESS;
    throw std::runtime_error(std::string("the plain ") + call + " failed with " +
                             (known ? name : "CUDA error " + std::to_string(result)));
  }
};

class CudaBuffer final : public PlainBuffer {
 public:
  CudaBuffer(const CudaFunctions& cu, CUstream stream, std::size_t bytes) : cu_(cu), stream_(stream) {
    cu_.check(cu_.cuMemAlloc(&address_, bytes), "cuMemAlloc");
  }
  CudaBuffer(const CudaBuffer&) = delete;
  CudaBuffer& operator=(const CudaBuffer&) = delete;
  ~CudaBuffer() override { cu_.cuMemFree(address_); }

  // cuMemcpyHtoD may return before pageable data has arrived, so it would need the wait too.
  void upload(ConstBytes from) override {
    cu_.check(cu_.cuMemcpyHtoDAsync(address_, from.data(), from.size(), stream_), "cuMemcpyHtoDAsync");
    cu_.check(cu_.cuStreamSynchronize(stream_), "cuStreamSynchronize");
  }
  void download(Bytes to) override { cu_.check(cu_.cuMemcpyDtoH(to.data(), address_, to.size()), "cuMemcpyDtoH"); }

 private:
  const CudaFunctions& cu_;
  CUstream stream_;
  CUdeviceptr address_ = 0;
};

/// It shares the primary context, as a second one would make the GPU switch between the two. The context stays current
/// on this thread, as in any CUDA program.
class PlainCuda final : public PlainDriver {
 public:
  PlainCuda(mf::Device device, CUcontext context) : device_(std::move(device)) {
    cu_.check(cu_.cuCtxSetCurrent(context), "cuCtxSetCurrent");
    cu_.check(cu_.cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  }
  PlainCuda(const PlainCuda&) = delete;
  PlainCuda& operator=(const PlainCuda&) = delete;
  ~PlainCuda() override {
    cu_.cuStreamDestroy(stream_);
    cu_.cuCtxSetCurrent(nullptr);
  }

  std::unique_ptr<PlainBuffer> allocate(std::size_t bytes) override {
    return std::make_unique<CudaBuffer>(cu_, stream_, bytes);
  }
  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) override {
    void* data = nullptr;
    cu_.check(cu_.cuMemHostAlloc(&data, bytes, 0), "cuMemHostAlloc");
    return {static_cast<std::byte*>(data), cu_.cuMemFreeHost};
  }
  const char* upload_calls() const override { return "cuMemcpyHtoDAsync, cuStreamSynchronize"; }
  const char* download_calls() const override { return "cuMemcpyDtoH"; }

 private:
  mf::Device device_;  // keeps the context alive
  CudaFunctions cu_;
  CUstream stream_ = nullptr;
};

}  // namespace

std::unique_ptr<PlainDriver> plain_cuda(const mf::Device& device) {
  CUcontext context = nullptr;
  if (mfy_cuda_context(device.c_handle(), &context) != MFY_OK) throw std::runtime_error(mfy_last_error());
  return std::make_unique<PlainCuda>(device, context);
}

}  // namespace cli
