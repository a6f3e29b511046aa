// UMF's disjoint pool, set up so that it pools every size of the trace.
#include <umf/pools/pool_disjoint.h>
#include <umf/providers/provider_os_memory.h>

#include "pool_workloads.hpp"

namespace bench {
namespace {

void check(umf_result_t result) { verify(result == UMF_RESULT_SUCCESS, "UMF can be set up"); }

struct UmfClient {
  std::shared_ptr<umf_memory_pool_t> pool;

  void* allocate(std::size_t bytes) const {
    void* const block = umfPoolMalloc(pool.get(), bytes);
    if (!block) throw std::bad_alloc();
    return block;
  }
  void free(void*& block) const { umfPoolFree(pool.get(), std::exchange(block, nullptr)); }
  static Location locate(void* block) { return {0, reinterpret_cast<std::uintptr_t>(block)}; }
};

}  // namespace

Contender umf_pool() {
  umf_os_memory_provider_params_handle_t source = nullptr;
  umf_memory_provider_handle_t provider = nullptr;
  check(umfOsMemoryProviderParamsCreate(&source));
  check(umfMemoryProviderCreate(umfOsMemoryProviderOps(), source, &provider));
  umfOsMemoryProviderParamsDestroy(source);

  umf_disjoint_pool_params_handle_t tuning = nullptr;
  umf_memory_pool_handle_t pool = nullptr;
  check(umfDisjointPoolParamsCreate(&tuning));
  check(umfDisjointPoolParamsSetSlabMinSize(tuning, 64 * kib));
  check(umfDisjointPoolParamsSetMinBucketSize(tuning, 256));
  check(umfDisjointPoolParamsSetMaxPoolableSize(tuning, 4 * mib));
  check(umfDisjointPoolParamsSetCapacity(tuning, 64));
  check(umfPoolCreate(umfDisjointPoolOps(), provider, tuning, UMF_POOL_CREATE_FLAG_OWN_PROVIDER, &pool));
  umfDisjointPoolParamsDestroy(tuning);
  return contender("UMF", [client = UmfClient{{pool, umfPoolDestroy}}] { return client; });
}

}  // namespace bench
