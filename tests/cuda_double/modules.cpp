#include "modules.hpp"

#include <cstdio>

#include "call.hpp"
#include "capture.hpp"
#include "contexts.hpp"
#include "versioned_api.hpp"

namespace cuda_double {

namespace {

int capability_of(int device) {
  return 10 * attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

/// CUDA 12.0 reads PTX 8.0 and 13.0 reads 9.0. From 12.6 on, the 12.x minor numbers lag by one.
int newest_ptx_version() {
  const int major = driver().environment.version / 1000;
  const int minor = driver().environment.version % 1000 / 10;
  return 10 * (major - 4) + minor - (major == 12 && minor >= 6 ? 1 : 0);
}

/// The caller's JIT options. Each log's size is a capacity on the way in and a length on the way out.
struct JitOptions {
  unsigned count = 0;
  const CUjit_option* names = nullptr;
  void** values = nullptr;

  void** find(CUjit_option name) const {
    for (unsigned i = 0; i < count; ++i) {
      if (names[i] == name) return &values[i];
    }
    return nullptr;
  }

  void write_log(CUjit_option buffer_name, CUjit_option size_name, const std::string& text) const {
    void** buffer = find(buffer_name);
    void** size = find(size_name);
    if (buffer == nullptr || *buffer == nullptr || size == nullptr) return;
    const std::size_t capacity = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(*size));
    if (capacity == 0) return;
    std::snprintf(static_cast<char*>(*buffer), capacity, "%s", text.c_str());
    *size = reinterpret_cast<void*>(std::min(text.size(), capacity - 1));
  }

  void report(CUresult result, const std::string& errors) const {
    write_log(CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, "");
    write_log(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, errors);
    require_success(result);
  }
};

void load(CUmodule* handle, const void* image, const JitOptions& options) {
  auto module = std::make_shared<Module>();
  module->context = healthy_context();
  refuse_if_unsafe();
  require(handle != nullptr && image != nullptr);
  require(options.count == 0 || (options.names != nullptr && options.values != nullptr));
  const std::string_view text(static_cast<const char*>(image));
  if (text.starts_with("\177ELF") || text.starts_with("\x50\xED\x55\xBA")) {
    options.report(CUDA_ERROR_NO_BINARY_FOR_GPU, "the double cannot read a cubin or a fatbin");
  }
  PtxOutline outline;
  try {
    outline = parse_ptx(text);
  } catch (const PtxError& error) {
    options.report(CUDA_ERROR_INVALID_PTX, error.log);
  }
  if (outline.version > newest_ptx_version()) {
    options.report(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX version is newer than the driver");
  }
  if (outline.target > capability_of(module->context->device)) {
    options.report(CUDA_ERROR_NO_BINARY_FOR_GPU, "the PTX target is newer than the device");
  }
  options.report(CUDA_SUCCESS, "");

  module->target = outline.target;
  for (const PtxEntry& entry : outline.entries) {
    auto function = std::make_shared<Function>();
    function->module = module;
    function->entry = entry;
    function->max_dynamic_shared = limit(*function, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
    module->functions[entry.name] = driver().functions.add(std::move(function));
  }
  *handle = driver().modules.add(std::move(module));
}

std::shared_ptr<Module> current_module(CUmodule handle) {
  const auto context = healthy_context();
  auto module = look_up(driver().modules, handle, "module");
  require(module->context == context, CUDA_ERROR_INVALID_CONTEXT);
  return module;
}

}  // namespace

std::shared_ptr<Function> function_at(CUfunction handle) { return look_up(driver().functions, handle, "function"); }

int limit(const Function& function, CUdevice_attribute attribute) {
  return attribute_of(function.module->context->device, attribute);
}

std::size_t remove_modules_of(const Context& context) {
  driver().functions.remove_if([&](const Function& function) { return function.module->context.get() == &context; });
  return driver().modules.remove_if([&](const Module& module) { return module.context.get() == &context; });
}

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  return serve("cuModuleLoadData", [&] {
    synchronize_implicitly();
    load(handle, image, {});
  });
}

CUresult cuModuleLoadDataEx(CUmodule* handle, const void* image, unsigned count, CUjit_option* names, void** values) {
  return serve("cuModuleLoadDataEx", [&] {
    synchronize_implicitly();
    load(handle, image, {count, names, values});
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return serve("cuModuleUnload", [&] {
    synchronize_implicitly();
    const auto module = current_module(handle);
    refuse_if_unsafe();
    module->loaded = false;
    for (const auto& [name, function] : module->functions) driver().functions.remove(function);
    driver().modules.remove(handle);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return serve("cuModuleGetFunction", [&] {
    const auto module = current_module(handle);
    require(function != nullptr && name != nullptr);
    const auto found = module->functions.find(name);
    require(found != module->functions.end(), CUDA_ERROR_NOT_FOUND);
    *function = found->second;
  });
}

CUresult cuFuncGetParamInfo(CUfunction handle, size_t index, size_t* offset, size_t* size) {
  return serve("cuFuncGetParamInfo", [&] {
    require_driver(12040, "cuFuncGetParamInfo");
    const auto function = function_at(handle);
    require(offset != nullptr && index < function->entry.params.size());
    *offset = function->entry.params[index].offset;
    if (size != nullptr) *size = function->entry.params[index].size;
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction handle) {
  return serve("cuFuncGetAttribute", [&] {
    healthy_context();
    const auto function = function_at(handle);
    require(value != nullptr && attribute < CU_FUNC_ATTRIBUTE_MAX);
    switch (attribute) {
      case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        *value = limit(*function, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
        break;
      case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: *value = function->max_dynamic_shared; break;
      case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: *value = function->shared_carveout; break;
      case CU_FUNC_ATTRIBUTE_PTX_VERSION: *value = function->module->target; break;
      case CU_FUNC_ATTRIBUTE_BINARY_VERSION: *value = capability_of(function->module->context->device); break;
      default: *value = 0;
    }
  });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return serve("cuFuncSetAttribute", [&] {
    healthy_context();
    const auto function = function_at(handle);
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
      require(value >= 0 && value <= limit(*function, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
      function->max_dynamic_shared = value;
    } else {
      require(attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 && value <= 100);
      function->shared_carveout = value;
    }
  });
}
