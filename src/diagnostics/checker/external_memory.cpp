// Memory that is unmapped while a pin or an import of it has a handle.
#include <cstdio>

#include "diagnostics/checker/checker.hpp"
#include "diagnostics/checker/state.hpp"
#include "memory/label.hpp"

namespace mfy::checker {
namespace {

// Each takes two system calls.
constexpr Size looked_at_in_a_sync = 64;
// The copy of a larger home would cost more memory than a laptop may have to spare.
constexpr Size largest_home_kept = gib;

std::string attached_name(const Allocation& allocation) {
  return name_of(MemoryAccess{{const_cast<Allocation*>(&allocation)}, false, allocation.home != nullptr});
}

}  // namespace

void check_mapped(Shadow& shadow, const std::function<std::string()>& name, std::string_view found_by) {
  if (!shadow.is_gone && (!shadow.mark || shadow.mark->is_intact())) return;
  shadow.is_gone = true;
  state().poisoned.abandon(shadow.attached);
  fail(Code::misuse, "memory was freed or unmapped while it was pinned or imported: ", found_by,
       " finds that bytes 0 to ", shadow.attached.size() - 1, " of ", name(), ", at ",
       static_cast<const void*>(shadow.attached.data()),
       ", are no longer all what they were mapped to. Drop the last handle first, or give it an owner");
}

void Checker::attached(ExternalAllocation& external) {
  const Description& device = external.device->description();
  if (device.checks == Checks::unavailable) return;
  State& all = state();
  const std::lock_guard lock(all.mutex);
  Shadow& shadow = *all.shadow_of(external);
  if (external.is_shared_import()) shadow.written.add({0, external.size});
  if (!all.reports_on(device)) return;
  shadow.attached = Range::of(external.home ? external.home : external.host, external.size);
  if (external.home && external.size <= largest_home_kept) {
    all.poisoned.unpoison(shadow.attached);
    shadow.published.assign(external.home, external.home + external.size);
  }
  std::list<const Allocation*> entry{&external};
  shadow.mark.emplace(shadow.attached);
  shadow.listed = entry.begin();
  all.attachments.splice(all.attachments.end(), entry);
}

void Checker::detached(ExternalAllocation& external) noexcept {
  State* const all = existing_state();
  if (!all) return;
  all->update([&] {
    const auto found = all->shadows.find(&external);
    if (found == all->shadows.end() || !found->second || !found->second->mark) return;
    Shadow& shadow = *found->second;
    all->attachments.erase(shadow.listed);
    try {
      if (!shadow.is_gone) check_mapped(shadow, [&] { return attached_name(external); }, "the drop of its last handle");
    } catch (const Failure& failure) {
      // A drop cannot fail, and there may be no later call.
      std::fprintf(stderr, "memferry: misuse: %s\n", failure.what());
      all->untold.emplace(&external.device->description(), failure.what());
    }
    shadow.mark.reset();
  });
}

void Checker::synchronised(const Device& device) {
  if (device.description().checks < Checks::on) return;
  State& all = state();
  const std::lock_guard lock(all.mutex);
  if (const auto untold = all.untold.extract(&device.description())) throw Failure(Code::misuse, untold.mapped());
  for (Size left = std::min<Size>(all.attachments.size(), looked_at_in_a_sync); left > 0; --left) {
    const Allocation& next = *all.attachments.front();
    all.attachments.splice(all.attachments.end(), all.attachments, all.attachments.begin());
    Shadow& shadow = *all.shadows.at(&next);
    if (next.device == &device && !shadow.is_gone) check_mapped(shadow, [&] { return attached_name(next); }, "a sync");
  }
}

}  // namespace mfy::checker
