// Code objects, which the core is given as an outline in PTX, and launches.
#include <elf.h>

#include <cstring>

#include "frame.hpp"

namespace hip_double {
namespace {

/// Where each module's image is, and what it held. The core's mutex guards it. It must outlive static destructors.
std::map<hipModule_t, std::pair<const void*, std::string>>& images() {
  static auto* const all = new std::map<hipModule_t, std::pair<const void*, std::string>>;
  return *all;
}

std::string_view elf_at(const void* image) {
  if (std::strncmp(static_cast<const char*>(image), ELFMAG, SELFMAG) != 0) return {};
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  return {static_cast<const char*>(image), header.e_shoff + std::size_t{header.e_shnum} * header.e_shentsize};
}

/// The metadata is MessagePack with sorted keys, so each argument's size comes before its kind, and a kernel's
/// arguments before its symbol.
std::string outline_of(std::string_view code) {
  std::string ptx = ".version 7.0\n.target sm_50\n.address_size 64\n";
  std::string parameters;
  unsigned size = 0;
  const auto take = [&](std::string_view key) {
    if (!code.starts_with(key)) return false;
    code.remove_prefix(key.size());
    return true;
  };
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(code[at]); };
  while (!code.empty()) {
    if (take("\xA5.size")) {
      size = byte(0) == 0xCC ? byte(1) : byte(0);
    } else if (take("\xAB.value_kind")) {
      if (code.substr(1).starts_with("hidden_")) continue;
      parameters += std::string(parameters.empty() ? "" : ", ") + ".param .align 4 .b8 p[" + std::to_string(size) + "]";
    } else if (take("\xA7.symbol")) {
      ptx += ".visible .entry " + std::string(code.substr(1, code.find(".kd") - 1)) + "(" + parameters + ") { ret; }\n";
      parameters.clear();
    } else {
      code.remove_prefix(1);
    }
  }
  return ptx;
}

}  // namespace
}  // namespace hip_double

using namespace hip_double;

hipError_t hipModuleLoadDataEx(hipModule_t* module, const void* image, unsigned, hipJitOption*, void**) {
  return serve_hip([&] {
    const std::string_view code = elf_at(image);
    if (code.empty()) return CUDA_ERROR_INVALID_IMAGE;
    const CUresult result =
        cuModuleLoadDataEx(reinterpret_cast<CUmodule*>(module), outline_of(code).c_str(), 0, nullptr, nullptr);
    const std::lock_guard lock(driver().mutex);
    if (result == CUDA_SUCCESS) images()[*module] = {image, std::string(code)};
    return result;
  });
}

hipError_t hipModuleUnload(hipModule_t module) {
  std::unique_lock lock(driver().mutex);
  if (const auto kept = images().extract(module); kept && elf_at(kept.mapped().first) != kept.mapped().second) {
    violation("a module's image changed while it was loaded");
  }
  lock.unlock();
  return serve_hip([&] { return cuModuleUnload(reinterpret_cast<CUmodule>(module)); });
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                 hipStream_t stream, void** params, void** extra) {
  return serve_hip([&]() -> int {
    if (std::uint64_t{grid_x} * block_x > UINT32_MAX) return hipErrorInvalidConfiguration;
    if (std::uint64_t{block_x} * block_y * block_z > 1024) return hipErrorLaunchFailure;
    return cuLaunchKernel(reinterpret_cast<CUfunction>(function), grid_x, grid_y, grid_z, block_x, block_y, block_z,
                          shared_bytes, native(stream), params, extra);
  });
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  return serve_hip([&] {
    return cuModuleGetFunction(reinterpret_cast<CUfunction*>(function), reinterpret_cast<CUmodule>(module), name);
  });
}

hipError_t hipFuncGetAttribute(int* value, hipFunction_attribute attribute, hipFunction_t function) {
  return serve_hip([&] {
    return cuFuncGetAttribute(value, static_cast<CUfunction_attribute>(attribute),
                              reinterpret_cast<CUfunction>(function));
  });
}
