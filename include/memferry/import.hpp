// Options and answers for importing your own memory.
#pragma once

#include <memferry/c/import.h>

#include <memferry/device_info.hpp>

namespace memferry {

enum class Sharing : std::int32_t {
  require = MFY_SHARING_REQUIRE,  ///< Share the memory, or throw import_refused.
  prefer = MFY_SHARING_PREFER,    ///< Share where that is possible and fast, else keep a twin in device memory.
  never = MFY_SHARING_NEVER,      ///< Always keep a twin.
};

/// Whether a twin's home is pinned. `automatic` takes MEMFERRY_PIN_HOME, else `off`.
enum class PinHome : std::int32_t {
  automatic = MFY_PIN_HOME_AUTOMATIC,
  off = MFY_PIN_HOME_OFF,
  try_ = MFY_PIN_HOME_TRY,
  require = MFY_PIN_HOME_REQUIRE,
};

struct ImportOptions {
  Sharing sharing = Sharing::require;
  PinHome pin_home = PinHome::automatic;
  bool skip_upload = false;    ///< The device's bytes are unspecified until they are written or published.
  bool assume_shared = false;  ///< Overrides the device's rule, if you know that its driver shares this memory.
  std::shared_ptr<const void> owner{};  ///< As in PinOptions.
};

enum class RefusalReason : std::int32_t {
  cannot_share = MFY_REFUSAL_CANNOT_SHARE,
  empty = MFY_REFUSAL_EMPTY,
  misaligned = MFY_REFUSAL_MISALIGNED,  ///< `needed` and `actual` are alignments.
  odd_size = MFY_REFUSAL_ODD_SIZE,      ///< `needed` must divide `actual`, the size.
  too_large = MFY_REFUSAL_TOO_LARGE,    ///< `needed` is the limit, `actual` the size.
  overlap = MFY_REFUSAL_OVERLAP,
};

struct Refusal {
  RefusalReason reason = RefusalReason::cannot_share;
  std::size_t needed = 0;
  std::size_t actual = 0;
  std::string message{};
};

namespace detail {

/// All but the owner and read_only.
inline mfy_import_options to_c(const ImportOptions& options) {
  auto c = sized<mfy_import_options>();
  c.sharing = static_cast<mfy_sharing>(options.sharing);
  c.pin_home = static_cast<mfy_pin_home>(options.pin_home);
  c.skip_upload = options.skip_upload;
  c.assume_shared = options.assume_shared;
  return c;
}

inline std::optional<Refusal> from_c(const mfy_refusal& c) {
  if (c.reason == MFY_REFUSAL_NONE) return std::nullopt;
  return Refusal{static_cast<RefusalReason>(c.reason), c.needed, c.actual, c.message};
}

}  // namespace detail

/// Why such a device could not share these bytes, or nothing. A pure function: the address is not read.
inline std::optional<Refusal> check_import(const DeviceInfo& device, const void* address, std::size_t bytes) {
  auto info = detail::sized<mfy_device_info>();
  info.import_support = static_cast<mfy_import_support>(device.import_support);
  info.import_alignment = device.import_alignment;
  info.import_size_multiple = device.import_size_multiple;
  info.max_import_bytes = device.max_import_bytes;
  mfy_refusal refusal;
  detail::check(mfy_check_import_for(&info, address, bytes, &refusal));
  return detail::from_c(refusal);
}

}  // namespace memferry
