// What differs between devices, as plain data. The layers above decide from this, never from a back end's name.
#pragma once

#include <string>

#include "base/checked.hpp"
#include "base/dlpack_abi.hpp"
#include "base/os/pages.hpp"

namespace mfy {

// These four are numbered like their namesakes in the C API.
enum class Api : std::int32_t { host = 1, sim, opencl, cuda, hip };
enum class DeviceKind : std::int32_t { cpu = 1, integrated_gpu, discrete_gpu, accelerator, simulated };
enum class Memory : std::int32_t { device, pinned, shared, borrowed };
enum class ImportSupport : std::int32_t { none, slow, fast };

/// When a device can work on the user's host memory without a copy.
struct ImportRule {
  ImportSupport support = ImportSupport::none;
  Size alignment = 1;
  Size size_multiple = 1;
  Size max_bytes = unlimited;
};

/// How it does so.
enum class ImportMethod {
  in_place,  // it addresses any host memory
  pinned,    // it addresses pinned host memory
  wrapped,   // the driver makes a buffer of the memory, and may cache it: the two need synchronising
};

/// Who page-locks host memory. Devices in one domain share one registry.
enum class PinDomain { system, sim, cuda, hip };
inline constexpr Size pin_domain_count = 4;

enum class KernelForm { host, opencl, cuda, hip };
inline constexpr Size kernel_form_count = 4;

/// DLPack's numbers for a device's kinds of memory.
struct DlpackTypes {
  using Type = dlpack::DeviceType;

  Type device = Type::cpu;
  Type pinned = Type::cpu;
  Type managed = Type::none;  // if there is none, managed memory is exported as device memory
};

/// What the checker reports on a device. Numbered like mfy_sim_checks.
enum class Checks : std::int32_t { unavailable, off, on, strict };

struct Description {
  Api api = Api::host;
  DeviceKind kind = DeviceKind::cpu;
  std::string name;  // opens the device
  std::string model;
  std::string driver;
  Size memory_bytes = 0;
  Size max_buffer_bytes = 0;
  Size alignment = 256;  // of fresh allocations, and of slices given to kernels where there are no addresses
  int numa_node = any_numa_node;
  bool offers_shared = false;  // Memory::shared can be allocated
  bool direct_access = false;  // the CPU can touch Memory::device too
  ImportRule import_rule;
  ImportMethod import_method = ImportMethod::wrapped;
  PinDomain pin_domain = PinDomain::system;
  KernelForm kernel_form = KernelForm::host;
  DlpackTypes dlpack;
  Checks checks = Checks::unavailable;

  bool has_addresses = false;     // a part of an allocation serves as well as a whole one, so slabs can be carved
  bool knows_pointers = false;    // Backend::find_foreign is cheap enough to ask on every copy
  bool exclusive_queues = false;  // two queues may not use one written allocation at once, even in disjoint parts
  bool driver_maps = false;       // Queue::map exists
  bool runs_host_work = false;    // Queue::call exists
  bool queues_pageable = false;   // a queued copy touches pageable memory in stream order
  bool fences_all_work = false;   // Backend::fence_all_work exists
  bool locks_copy_pages = false;  // locking a private mapping of a file gives each page a copy, which then stays
  bool runs_late = false;         // queued work runs only when asked for

  Size max_fill_pattern = 1;  // Queue::fill takes powers of two up to this

  // Thresholds, which the environment may override.
  Size direct_up_to = unlimited;
  Size stage_uploads_from = unlimited;
  Size stage_downloads_from = unlimited;
  // From published measurements on GPUs: their drivers reach most of the link's rate from pieces of 28 KiB.
  Size pack_below = 32 * kib;
  // A ring of four such slots stays in a last-level cache, and published measurements show no gain from larger ones.
  Size slot_bytes = 4 * mib;

  bool runs_host_kernels() const { return kernel_form == KernelForm::host; }
  bool stages() const { return stage_uploads_from != unlimited || stage_downloads_from != unlimited; }
};

/// With the thresholds that the environment sets. Fails if one is malformed.
Description with_settings(Description device);

}  // namespace mfy
