#include "parts.hpp"

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature
  binding::bind_interpreter(module);
  binding::bind_package(module);
  binding::bind_devices(module);
  binding::bind_streams(module);
  binding::bind_tensors(module);
  binding::bind_copies(module);
  binding::bind_hot_methods(module);
  binding::bind_views(module);
  binding::bind_dlpack(module);
  binding::bind_requests(module);
  binding::bind_files(module);
  binding::bind_tensor_files(module);
}
