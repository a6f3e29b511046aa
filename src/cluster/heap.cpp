#include "cluster/heap.hpp"

#include "base/os/cgroup.hpp"
#include "buffer/allocate.hpp"
#include "buffer/native.hpp"
#include "cluster/team.hpp"
#include "device/deferred.hpp"

namespace mfy {
namespace {

/// Whether `is_done(timeline, tick)` holds for all queued work on the allocation, the application's own included.
template <class IsDone>
bool all_work_on(Allocation& allocation, IsDone&& is_done) {
  Snapshot before;
  tell_observers(&Observer::snapshot_uses, allocation, true, before);
  std::vector<Use> uses;
  {
    const std::lock_guard lock(allocation.lock);
    allocation.uses.for_each([&](const Use& use) { uses.push_back(use); });
  }
  for (const Use& use : uses) {
    if (!is_done(*use.timeline, use.native ? use.timeline->tick_after_native_work(use.last) : use.last)) return false;
  }
  tell_observers(&Observer::completed, before);
  return true;
}

/// A failed stream counts as done.
void drain(Allocation& allocation) {
  all_work_on(allocation, [](Timeline& timeline, Tick tick) {
    ignore_errors([&] { timeline.wait(tick); });
    return true;
  });
}

bool is_imported(const Allocation& allocation) {
  return allocation.host && allocation.device->imports().first_touching(Range::of(allocation.host, allocation.size));
}

[[noreturn]] void refuse_foreign(Slice slice) {
  fail(Code::invalid_argument, "the buffer, of ", Bytes{slice.size}, ", is not symmetric memory of this team");
}

/// Once host functions that have run have let go of what they captured, which another thread may be doing right now.
int references_beyond(Allocation& allocation, int expected) {
  // That thread calls the user's destructors, and one of them might be waiting for this thread.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  for (;; std::this_thread::yield()) {
    allocation.device->collect();
    const bool is_settled = !is_being_collected();
    const int others = allocation.references.count() - expected;
    if (others <= 0 || is_settled || std::chrono::steady_clock::now() > deadline) return others;
  }
}

}  // namespace

Memory Heap::memory() const {
  const EngineFacts& facts = team_.facts();
  return facts.has_heap && !facts.heap_api ? Memory::pinned : Memory::device;
}

template <class Test>
std::vector<Heap::Entry> Heap::entries_where(Test&& wanted) {
  std::vector<Entry> picked;
  const std::lock_guard lock(mutex_);
  std::ranges::copy_if(entries_, std::back_inserter(picked), wanted);
  return picked;
}

/// An engine that runs out of memory inside a collective call may leave the other ranks waiting there.
void Heap::check_size(Size bytes) const {
  if (!team_.facts().has_heap) return;
  const auto sharers = static_cast<Size>(team_.facts().node_size);
  const Size room = memory() == Memory::pinned ? usable_memory() / sharers : team_.device().description().memory_bytes;
  if (bytes > room) {
    fail(Code::out_of_memory, "cannot allocate ", Bytes{bytes}, " of symmetric memory: there are ", Bytes{room},
         " for each rank");
  }
}

/// `entry` is a copy, so the heap has two references.
void Heap::check_unused(const Entry& entry, int callers_handles) {
  for (Allocation* allocation : {entry.memory.get(), entry.host_side.get()}) {
    if (!allocation) continue;
    drain(*allocation);
    const int others = references_beyond(*allocation, 2 + callers_handles);
    const char* const what = entry.scratch != 0 ? "the symmetric scratch, of " : "the symmetric buffer, of ";
    if (others > 0) {
      fail(Code::busy, what, Bytes{allocation->size}, ", still has ", others, others == 1 ? " handle" : " handles",
           "; drop its slices, copies, mappings and requests first");
    }
    if (is_imported(*allocation)) {
      fail(Code::busy, what, Bytes{allocation->size}, ", is the home of an import; drop that first");
    }
  }
}

Ref<Allocation> Heap::attach(HeapBlock block, Size bytes) {
  Ref<Allocation> made = memory() == Memory::device ? adopt_memory(team_.device(), block.address, bytes, false, {})
                                                    : pin(team_.device(), host_range(block.address, bytes), {});
  dynamic_cast<ExternalAllocation&>(*made).check_lender = team_.heap_check();
  made->revocable = true;
  return made;
}

Heap::Entry Heap::add(Call call, Size bytes, Size scratch, Ref<Allocation> host_side) {
  Entry entry{0, scratch, {}, std::move(host_side), {}};
  const bool has_heap = team_.facts().has_heap;
  const auto obtain = [&] {
    if (!has_heap) {
      entry.memory = mfy::allocate(team_.device(), Memory::device, {.bytes = bytes});
      return;
    }
    // Whole pages, so that no registration of one block outlives it for the sake of its neighbour.
    const Size page = page_size();
    entry.block = team_.with_engine([&](Engine& engine) { return engine.allocate(round_up(bytes, page), page); });
    entry.memory = attach(entry.block, bytes);
  };
  std::optional<Failure> failure = failure_of(obtain);
  const Verdict verdict = team_.agree({.call = call, .flag = !entry.block.address, .failure = std::move(failure)});
  if (verdict.failure) {
    entry.memory = {};
    // Freeing is collective too, so a block that only some ranks got must stay.
    if (!verdict.any_flag) team_.with_engine([&](Engine& engine) { engine.free(entry.block); });
    verdict.check();
  }
  const std::lock_guard lock(mutex_);
  entry.serial = ++last_serial_;
  is_empty_ = false;
  return entries_.emplace_back(std::move(entry));
}

void Heap::remove(Entry entry) {
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(entries_, [&](const Entry& other) { return other.serial == entry.serial; });
    is_empty_ = entries_.empty();
  }
  entry.memory = {};  // the driver lets go before the engine does
  if (team_.facts().has_heap) team_.with_engine([&](Engine& engine) { engine.free(entry.block); });
}

Ref<Allocation> Heap::allocate(Size bytes, std::optional<Failure> objection) {
  if (!objection) objection = failure_of([&] { check_size(bytes); });
  const Verdict verdict = team_.agree({.call = Call::allocate, .size = bytes, .failure = std::move(objection)});
  verdict.check();
  if (verdict.least_size != verdict.greatest_size) {
    fail(Code::size_mismatch, "the ranks ask for symmetric memory of different sizes, from ", Bytes{verdict.least_size},
         " to ", Bytes{verdict.greatest_size}, ", and this one for ", bytes, "; ask for the largest on all of them");
  }
  return bytes == 0 ? Ref<Allocation>() : add(Call::allocate, bytes, 0, {}).memory;
}

void Heap::free(Slice whole, std::optional<Failure> objection, const std::function<void()>& drop_handle) {
  team_.check();
  std::vector<Entry> found = entries_where([&](const Entry& entry) { return entry.memory.get() == whole.allocation; });
  const auto check_buffer = [&] {
    if (!whole.allocation) return;
    if (found.empty()) refuse_foreign(whole);
    if (found[0].scratch != 0) {
      fail(Code::invalid_argument, "the buffer is scratch; the team's release_scratch frees it");
    }
    if (whole.size != whole.allocation->size) {
      fail(Code::invalid_argument, "the buffer is a slice, ", Bytes{whole.size}, " of ", Bytes{whole.allocation->size},
           "; free the whole of it");
    }
    check_unused(found[0], 1);
  };
  if (!objection) objection = failure_of(check_buffer);
  const Verdict verdict =
      team_.agree({.call = Call::free, .detail = found.empty() ? 0 : found[0].serial, .failure = std::move(objection)});
  verdict.check();
  if (!verdict.same_detail) {
    fail(Code::misuse, "the ranks free different symmetric buffers; free them in the same order on all ranks");
  }
  if (found.empty()) return;
  drop_handle();
  remove(std::move(found[0]));
}

Size Heap::reserve_scratch(Size scratch, Size bytes, std::optional<Failure> objection) {
  if (!objection) objection = failure_of([&] { check_size(bytes); });
  const Verdict verdict =
      team_.agree({.call = Call::reserve, .size = bytes, .detail = scratch, .failure = std::move(objection)});
  verdict.check();
  if (!verdict.same_detail) {
    fail(Code::misuse, "the ranks reserve different symmetric scratches; reserve them in the same order on all ranks");
  }
  if (const std::lock_guard lock(mutex_); scratch == 0) scratch = ++last_scratch_;
  std::vector<Entry> old = entries_where([&](const Entry& entry) { return entry.scratch == scratch; });
  const Size wanted = verdict.greatest_size;
  if (wanted <= (old.empty() ? 0 : old[0].memory->size)) return scratch;

  Ref<Allocation> host_side;
  const auto prepare = [&] {
    if (!old.empty()) check_unused(old[0], 0);
    host_side = mfy::allocate(team_.device(), Memory::pinned, {.bytes = wanted});
  };
  team_.agree({.call = Call::reserve, .failure = failure_of(prepare)}).check();
  add(Call::reserve, wanted, scratch, std::move(host_side));
  if (!old.empty()) remove(std::move(old[0]));
  return scratch;
}

void Heap::free_where(Call call, bool only_scratch) {
  team_.check();
  std::vector<Entry> going = entries_where([&](const Entry& entry) { return entry.scratch != 0 || !only_scratch; });
  const auto check_all = [&] {
    for (const Entry& entry : going) check_unused(entry, 0);
  };
  team_.agree({.call = call, .failure = failure_of(check_all)}).check();
  for (Entry& entry : going) remove(std::move(entry));
}

bool Heap::has_no_handle(const Entry& entry) {
  return (entry.scratch == 0 || entry.scratch_is_dropped) && entry.memory->references.count() == 1;
}

std::vector<Heap::Entry> Heap::dropped_entries() {
  std::vector<Entry> dropped = entries_where(has_no_handle);
  // The pool sees to the work on its own blocks.
  std::erase_if(dropped, [this](const Entry& entry) {
    return team_.facts().has_heap &&
           (is_imported(*entry.memory) || !all_work_on(*entry.memory, std::mem_fn(&Timeline::peek)));
  });
  return dropped;
}

bool Heap::has_dropped_memory() {
  bool has_any = false;
  if (!is_empty_) ignore_errors([&] { has_any = !dropped_entries().empty(); });
  return has_any;
}

void Heap::sweep() {
  std::vector<Entry> dropped;
  ignore_errors([&] { dropped = dropped_entries(); });  // this rank takes part all the same
  // All ranks have the same entries, in the order of their serials.
  for (Size after = 0;;) {
    std::array<Size, Engine::max_values> serials{};
    std::array<std::int64_t, Engine::max_values> is_kept{};
    Size count = 0;
    std::unique_lock lock(mutex_);
    for (auto next = std::ranges::upper_bound(entries_, after, {}, &Entry::serial);
         next != entries_.end() && count < serials.size(); ++next, ++count) {
      after = serials[count] = next->serial;
      is_kept[count] = std::ranges::binary_search(dropped, after, {}, &Entry::serial) ? 0 : 1;
    }
    lock.unlock();
    if (count == 0) return;
    team_.maximum(std::span(is_kept).first(count));
    for (Size i = 0; i < count; ++i) {
      if (is_kept[i] == 0) remove(std::move(*std::ranges::lower_bound(dropped, serials[i], {}, &Entry::serial)));
    }
  }
}

void Heap::drop_scratch(Size scratch) {
  const std::lock_guard lock(mutex_);
  for (Entry& entry : entries_) entry.scratch_is_dropped |= entry.scratch == scratch;
}

BufferRef Heap::scratch_side(Size scratch, Memory side) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(entries_, scratch, &Entry::scratch);
  return found == entries_.end() ? BufferRef() : BufferRef(side == Memory::pinned ? found->host_side : found->memory);
}

HeapBlock Heap::locate(Slice slice) {
  team_.check();
  if (!slice.allocation) return {};
  const std::lock_guard lock(mutex_);
  const auto found =
      std::ranges::find(entries_, slice.allocation, [](const Entry& entry) { return entry.memory.get(); });
  if (found == entries_.end()) refuse_foreign(slice);
  if (team_.facts().has_heap) return found->block;
  const Place place = slice.allocation->place;
  return {place.storage->address == 0 ? nullptr : pointer_at(place.storage->address + place.offset), nullptr};
}

}  // namespace mfy
