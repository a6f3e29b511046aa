#include "backend/table.hpp"

#include <algorithm>

namespace mfy {
namespace {

/// Stands in for a back end that this build leaves out, and says so when it is asked for.
class LeftOut final : public Driver {
 public:
  constexpr explicit LeftOut(const char* why) : why_(why) {}
  std::vector<Description> start() override { fail(Code::not_found, why_); }
  std::shared_ptr<Backend> open(Size) override { fail(Code::not_found, why_); }

 private:
  const char* why_;
};

}  // namespace

// Each is defined in its own folder.
Driver& host_driver();
Driver& sim_driver();
Driver& opencl_driver();
Driver& cuda_driver();
Driver& hip_driver();

#ifndef MEMFERRY_WITH_OPENCL
Driver& opencl_driver() {
  static auto* const driver = new LeftOut("this build leaves OpenCL out; rebuild with -DMEMFERRY_OPENCL=ON");
  return *driver;
}
#endif

#ifndef MEMFERRY_WITH_CUDA
Driver& cuda_driver() {
  static auto* const driver = new LeftOut("this build leaves CUDA out; rebuild with -DMEMFERRY_CUDA=ON");
  return *driver;
}
#endif

constinit const std::array<BackendEntry, backend_count> backends{{
    {Api::cuda, "cuda", cuda_driver, true, true, true},
    {Api::hip, "hip", hip_driver, true, false, true},  // no default until it has run on a card
    {Api::opencl, "opencl", opencl_driver, true, true, false},
    {Api::host, "host", host_driver, false, true, false},
    {Api::sim, "sim", sim_driver, false, false, false},
}};

const BackendEntry* find_backend(std::int32_t number) {
  const auto found = std::ranges::find(backends, static_cast<Api>(number), &BackendEntry::api);
  return found == backends.end() ? nullptr : &*found;
}

const char* name_of(KernelForm form) {
  constexpr std::array<const char*, kernel_form_count> names{"a host function", "OpenCL C source", "PTX or a cubin",
                                                             "HIP source or a code object"};
  return names.at(static_cast<Size>(form));
}

}  // namespace mfy
