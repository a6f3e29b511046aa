#include "backend/opencl/opencl_traits.hpp"

#include <algorithm>
#include <bit>

namespace mfy::opencl {
namespace {

constexpr std::uint32_t intel = 0x8086;
// Not measured on a discrete card: the size at which a copy has two pieces to overlap.
constexpr Size stage_from = 512 * kib;

DeviceKind kind_of(const Traits& traits) {
  if (traits.is_cpu == traits.is_gpu) return DeviceKind::accelerator;  // Oclgrind 21.10 claims to be everything
  if (traits.is_cpu) return DeviceKind::cpu;
  return traits.unified_memory ? DeviceKind::integrated_gpu : DeviceKind::discrete_gpu;
}

/// Every driver accepts CL_MEM_USE_HOST_PTR, and may copy in silence, as Mali's does. So only those known to share do.
ImportRule import_rule_of(const Traits& traits, const Description& device) {
  ImportRule rule{ImportSupport::none, device.alignment, 1, traits.max_buffer_bytes};
  if (device.kind == DeviceKind::cpu && traits.unified_memory) rule.support = ImportSupport::fast;
  if (device.kind == DeviceKind::integrated_gpu && traits.vendor_id == intel) {
    rule = {ImportSupport::fast, 4096, 64, traits.max_buffer_bytes};
  }
  return rule;
}

}  // namespace

Description describe(const Traits& traits) {
  Description device;
  device.api = Api::opencl;
  device.kind = kind_of(traits);
  device.memory_bytes = traits.memory_bytes;
  device.max_buffer_bytes = traits.max_buffer_bytes;
  device.alignment = std::bit_ceil(std::max<Size>(traits.base_alignment_bits / 8, 1));
  device.offers_shared = traits.unified_memory;
  // On a GPU, coherent memory can be slower for kernels, so there it is only given to those who ask for Memory::shared.
  const bool is_host_cpu = device.kind == DeviceKind::cpu && traits.unified_memory;
  device.direct_access = is_host_cpu && traits.fine_grained_svm;
  device.runs_host_work = is_host_cpu && traits.native_kernels;
  device.import_rule = import_rule_of(traits, device);
  device.kernel_form = KernelForm::opencl;
  device.dlpack.device = DlpackTypes::Type::opencl;
  device.exclusive_queues = device.driver_maps = device.queues_pageable = true;
  device.max_fill_pattern = 128;
  if (!traits.unified_memory) device.stage_uploads_from = device.stage_downloads_from = stage_from;
  return device;
}

}  // namespace mfy::opencl
