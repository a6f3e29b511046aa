#include "backend/description.hpp"

#include "base/failure.hpp"
#include "base/settings.hpp"

namespace mfy {

Description with_settings(Description device) {
  const auto take = [](Size& threshold, const char* name) { threshold = size_setting(name).value_or(threshold); };
  take(device.direct_up_to, "MEMFERRY_DIRECT_UP_TO");
  take(device.stage_uploads_from, "MEMFERRY_STAGE_UPLOADS_FROM");
  take(device.stage_downloads_from, "MEMFERRY_STAGE_DOWNLOADS_FROM");
  take(device.pack_below, "MEMFERRY_PACK_BELOW");
  take(device.slot_bytes, "MEMFERRY_SLOT_BYTES");
  if (device.slot_bytes < page_size() || device.slot_bytes > gib) {
    fail(Code::invalid_argument, "MEMFERRY_SLOT_BYTES is ", Bytes{device.slot_bytes}, "; a slot has from ",
         Bytes{page_size()}, " to 1 GiB");
  }
  return device;
}

}  // namespace mfy
