#include "memory/allocator.hpp"

#include "base/os/cgroup.hpp"
#include "base/settings.hpp"

namespace mfy {
namespace {

constexpr Size default_staging_bytes = 64 * mib;
constexpr Size staging_part_of_memory = 16;
constexpr Size cached_part_of_memory = 4;

const char* name_of(Memory memory) {
  return memory == Memory::pinned ? "pinned" : memory == Memory::shared ? "shared" : "device";
}

}  // namespace

Allocator::Allocator(Device& device, PoolOwner& owner, Backend& backend)
    : description_(backend.description()),
      device_budget_(std::make_shared<Budget>("device_bytes", description_.memory_bytes)),
      pinned_budget_(std::make_shared<Budget>("pinned_bytes", usable_memory())),
      cached_limit_(size_setting("MEMFERRY_CACHED_BYTES")
                        .value_or(std::min(description_.memory_bytes, usable_memory()) / cached_part_of_memory)),
      pools_{Pool(device, owner, backend, Memory::device, device_budget_),
             Pool(device, owner, backend, Memory::pinned, pinned_budget_),
             Pool(device, owner, backend, Memory::shared, device_budget_)},
      staging_(backend, pinned_budget_) {
  device_budget_->limit = size_setting("MEMFERRY_DEVICE_BYTES").value_or(unlimited);
  pinned_budget_->limit = size_setting("MEMFERRY_PINNED_BYTES").value_or(unlimited);
  staging_.set_limit(size_setting("MEMFERRY_STAGING_BYTES")
                         .value_or(std::min(default_staging_bytes, usable_memory() / staging_part_of_memory)));
}

Block& Allocator::allocate_slowly(Pool& from, const BlockRequest& request) {
  collect();
  const Budget& counted = from.budget();
  if (request.bytes > counted.limit ||
      (counted.overdrawn() && !fits(stats(from.memory()).live, request.bytes, counted.limit))) {
    fail_short(from.memory(), request.bytes, {Code::over_budget, "that would pass the limit"});
  }
  if (Block* block = request.pooled ? from.search(request) : nullptr) return *block;
  try {
    return from.grow(request, false);
  } catch (const Failure& failure) {
    if (!failure.is_shortage()) throw;
    return allocate_under_pressure(from, request, failure);
  }
}

Block& Allocator::allocate_under_pressure(Pool& from, const BlockRequest& request, Failure cause) {
  const Memory memory = from.memory();
  // Nothing is given up, and nobody waited for, if even that could not help.
  if (!fits(stats(memory).live, request.bytes, from.budget().ceiling())) fail_short(memory, request.bytes, cause);
  const auto after_giving_back = [&](bool wait) {
    release_idle(memory, wait);
    try {
      return &from.grow(request, true);
    } catch (const Failure& failure) {
      if (!failure.is_shortage()) throw;
      cause = failure;
    }
    return from.scavenge(request);
  };
  if (Block* block = after_giving_back(false)) return *block;
  // One wait at a time, so that a pipeline at its cap keeps running, and keeps its blocks.
  for (const auto& entry : pending_ticks(memory, request.stream)) {
    if (entry.first->reached(entry.second) || !ignore_errors([&] { entry.first->wait(entry.second); })) continue;
    if (Block* block = request.pooled ? from.search(request) : nullptr) return *block;
    if (Block* block = after_giving_back(false)) return *block;
  }
  if (Block* block = after_giving_back(true)) return *block;
  fail_short(memory, request.bytes, cause);
}

PendingTicks Allocator::pending_ticks(Memory memory, const Timeline* first) {
  PendingTicks ticks;
  for (Pool& each : pools_) {
    if (&each.budget() == budget(memory).get()) std::ranges::copy(each.pending_ticks(), std::back_inserter(ticks));
  }
  std::ranges::sort(ticks, {}, [=](const auto& entry) { return std::pair(entry.first != first, entry); });
  return ticks;
}

void Allocator::fail_short(Memory memory, Size bytes, const Failure& cause) {
  const MemoryStats now = stats(memory);
  const Budget& counted = *budget(memory);
  const Size limit = counted.limit;
  fail(cause.code(), "no room for ", Bytes{bytes}, " of ", name_of(memory), " memory on ", description_.name, ": ",
       cause.what(), ". ", counted.limit_name, " is ", limit == unlimited ? "unlimited" : text(Bytes{limit}), "; live ",
       Bytes{now.live}, ", pending ", Bytes{now.pending}, ", cached ", Bytes{now.cached},
       now.cached == 0 ? "" : " (a slab stays while a part of it is in use)", ". Drop buffers",
       cause.code() == Code::over_budget ? " or raise the limit with set_limits" : " or ask for less");
}

void Allocator::release_idle(Memory memory, bool wait) {
  for (Pool& each : pools_) {
    if (&each.budget() != budget(memory).get()) continue;
    each.poll_completions(wait);
    each.release_cached(0);
  }
  if (memory != Memory::pinned) return;
  staging_.poll_completions(wait);
  staging_.release_idle();
}

void Allocator::trim() {
  release_idle(Memory::device, false);
  release_idle(Memory::pinned, false);
  for (Pool& each : pools_) each.forget_history();
}

void Allocator::trim_to(Memory memory, Size reserved) {
  const Size now = budget(memory)->reserved;
  if (now <= reserved) return;
  Pool& chosen = pool(memory);
  chosen.poll_completions(false);
  const Size cached = chosen.spare().cached;
  chosen.release_cached(cached - std::min(cached, now - reserved));
}

void Allocator::collect() {
  for (Pool& each : pools_) {
    if (each.has_unpooled_to_release()) each.release_unpooled();
    const Budget& counted = each.budget();
    if (counted.overdrawn()) {
      release_idle(each.memory(), false);
    } else if (counted.reserved.load(std::memory_order_relaxed) > cached_limit_.load(std::memory_order_relaxed)) {
      each.release_cached(cached_limit_);
    }
  }
  if (staging_.over_limit()) staging_.release_idle();
}

void Allocator::set_limits(const Limits& limits) {
  const std::array caps{std::pair(Memory::device, limits.device_bytes), std::pair(Memory::pinned, limits.pinned_bytes)};
  for (const auto& [memory, cap] : caps) {
    if (const Size live = stats(memory).live; cap && *cap < live) {
      fail(Code::over_budget, "cannot set ", budget(memory)->limit_name, " to ", Bytes{*cap}, " on ", description_.name,
           ": ", Bytes{live}, " are live; drop buffers first");
    }
  }
  for (const auto& [memory, cap] : caps) {
    if (cap) budget(memory)->limit = *cap;
  }
  if (limits.cached_bytes) cached_limit_ = *limits.cached_bytes;
  if (limits.staging_bytes) staging_.set_limit(*limits.staging_bytes);
  if (limits.staging_bytes || limits.pinned_bytes) staging_.release_idle();  // slots get another size
  collect();
}

Limits Allocator::limits() const {
  return {device_budget_->limit.load(), pinned_budget_->limit.load(), staging_.limit(), cached_limit_.load()};
}

MemoryStats Allocator::stats(Memory memory) {
  const Budget& counted = *budget(memory);
  Spare unused = memory == Memory::pinned ? staging_.spare() : Spare{};
  for (Pool& each : pools_) {
    if (&each.budget() == &counted) unused += each.spare();
  }
  unused.pending += counted.deferred;
  // Other threads may have moved on meanwhile; the figures must still add up.
  const Size reserved = std::max(counted.reserved.load(), unused.pending + unused.cached);
  return {reserved - unused.pending - unused.cached,
          unused.pending,
          unused.cached,
          reserved,
          counted.peak_reserved,
          counted.driver_allocations};
}

Size Allocator::staging_bytes() {
  const Spare slots = staging_.spare();
  return slots.pending + slots.cached;
}

Ref<Allocation> Allocator::find(Size device_address) {
  Ref<Allocation> found = pool(Memory::device).find(device_address);
  return found ? found : pool(Memory::shared).find(device_address);
}

void Allocator::lock() {
  for (Pool& each : pools_) {
    for (Arena& arena : each.arenas()) arena.lock.lock();
  }
}

void Allocator::unlock() {
  for (Pool& each : pools_) {
    for (Arena& arena : each.arenas()) arena.lock.unlock();
  }
}

bool Allocator::watch_live_blocks() {
  bool any = false;
  for (Pool& each : pools_) {
    for (Arena& arena : each.arenas()) {
      arena.watched = arena.live_bytes() != 0;
      any = any || arena.watched;
    }
  }
  return any;
}

bool Allocator::has_pending_blocks() {
  bool any = false;
  for (Pool& each : pools_) {
    for (Arena& arena : each.arenas()) {
      arena.collect();
      any = any || arena.has_pending();
    }
  }
  return any;
}

}  // namespace mfy
