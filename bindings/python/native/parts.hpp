// The parts of memferry._native, one a source file. It is a thin, private layer over the C API, which _native.pyi
// lists; the package's Python checks the arguments and gives them their meaning.
#pragma once

#include <nanobind/nanobind.h>

namespace binding {

void bind_interpreter(nanobind::module_& module);
void bind_package(nanobind::module_& module);
void bind_devices(nanobind::module_& module);
void bind_streams(nanobind::module_& module);
void bind_tensors(nanobind::module_& module);
void bind_copies(nanobind::module_& module);
void bind_hot_methods(nanobind::module_& module);
void bind_views(nanobind::module_& module);
void bind_dlpack(nanobind::module_& module);
void bind_requests(nanobind::module_& module);
void bind_files(nanobind::module_& module);
void bind_tensor_files(nanobind::module_& module);

}  // namespace binding
