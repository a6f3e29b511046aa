// Stands in for the back ends that this build leaves out, and says so when one is asked for.
#include "backend/backend.hpp"

namespace mfy {
namespace {

class LeftOut final : public Driver {
 public:
  constexpr explicit LeftOut(const char* why) : why_(why) {}
  std::vector<Description> start() override { fail(Code::not_found, why_); }
  std::shared_ptr<Backend> open(Size) override { fail(Code::not_found, why_); }

 private:
  const char* why_;
};

}  // namespace

#ifndef MEMFERRY_WITH_OPENCL
Driver& opencl_driver() {
  static auto* const driver =
      new LeftOut("this build leaves OpenCL out; install opencl-c-headers and rebuild with -DMEMFERRY_OPENCL=ON");
  return *driver;
}
#endif

#ifndef MEMFERRY_WITH_CUDA
Driver& cuda_driver() {
  static auto* const driver = new LeftOut(
      "this build leaves CUDA out; install the CUDA toolkit, 12 or later, for its cuda.h and rebuild memferry");
  return *driver;
}
#endif

}  // namespace mfy
