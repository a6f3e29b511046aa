// The entry points of memferry/c/limits.h.
#include "api/boundary.hpp"

using namespace mfy;

namespace {

std::optional<Size> limit_from_c(uint64_t limit) {
  if (limit == 0) return std::nullopt;
  return limit == MFY_LIMIT_ZERO ? 0 : limit;
}

uint64_t limit_to_c(std::optional<Size> limit) { return limit == 0U ? MFY_LIMIT_ZERO : limit.value_or(0); }

mfy_memory_stats stats_to_c(const MemoryStats& stats) {
  return {stats.live, stats.pending, stats.cached, stats.reserved, stats.peak_reserved, stats.driver_allocations};
}

}  // namespace

mfy_status mfy_device_set_limits(mfy_device* device, const mfy_limits* limits) {
  return api_call([&] {
    Device& limited = from_c(device);
    const mfy_limits given = read_struct(&required(limits, "the limits"));
    collect_deferred();
    limited.allocator().set_limits({limit_from_c(given.device_bytes), limit_from_c(given.pinned_bytes),
                                    limit_from_c(given.staging_bytes), limit_from_c(given.cached_bytes)});
  });
}

mfy_status mfy_device_get_limits(mfy_device* device, mfy_limits* limits) {
  return api_query([&] {
    const Limits now = from_c(device).allocator().limits();
    write_struct(limits, {0, limit_to_c(now.device_bytes), limit_to_c(now.pinned_bytes), limit_to_c(now.staging_bytes),
                          limit_to_c(now.cached_bytes)});
  });
}

mfy_status mfy_device_get_stats(mfy_device* device, mfy_stats* stats) {
  return api_query([&] {
    Device& asked = from_c(device);
    Allocator& allocator = asked.allocator();
    mfy_stats now{0,
                  stats_to_c(allocator.stats(Memory::device)),
                  stats_to_c(allocator.stats(Memory::pinned)),
                  allocator.staging_bytes(),
                  {}};
    Size route = 0;
    for (const RouteTotals& totals : asked.route_totals()) now.routes[route++] = {totals.copies, totals.bytes};
    write_struct(stats, now);
  });
}

mfy_status mfy_device_trim(mfy_device* device) {
  return api_call([&] { from_c(device).trim(); });
}

mfy_status mfy_device_trim_to(mfy_device* device, mfy_memory memory, uint64_t reserved_bytes) {
  return api_call([&] {
    from_c(device).allocator().trim_to(enum_from_c(memory, Memory::device, Memory::shared, "mfy_memory"),
                                       reserved_bytes);
  });
}
