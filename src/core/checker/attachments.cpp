// Memory that is unmapped while a pin or an import of it has a handle.
#include <cstdio>

#include "core/checker/checker.hpp"
#include "core/checker/state.hpp"
#include "core/label.hpp"

namespace mfy::checker {
namespace {

// Each takes two system calls.
constexpr Size looked_at_in_a_sync = 64;
// The copy of a larger home would cost more memory than a laptop may have to spare.
constexpr Size largest_home_kept = gib;

std::string attached_name(const Allocation& allocation) {
  return name_of(Touch{{const_cast<Allocation*>(&allocation)}, false, allocation.home != nullptr});
}

}  // namespace

void check_mapped(Shadow& shadow, const std::function<std::string()>& name, std::string_view found_by) {
  if (!shadow.is_gone && (!shadow.mark || shadow.mark->is_intact())) return;
  shadow.is_gone = true;
  state().veils.abandon(shadow.attached);
  fail(Code::misuse, "memory was freed or unmapped while it was pinned or imported: ", found_by,
       " finds that bytes 0 to ", shadow.attached.size() - 1, " of ", name(), ", at ",
       static_cast<const void*>(shadow.attached.data()),
       ", are no longer all what they were mapped to. Drop the last handle first, or give it an owner");
}

void attach(Attached& attached) {
  const Description& device = attached.device->description();
  if (device.checks == Checks::unavailable) return;
  State& all = state();
  const std::lock_guard lock(all.mutex);
  Shadow& shadow = *all.shadow_of(attached);
  if (attached.zero_copy) shadow.written.add({0, attached.size});
  if (!all.reports_on(device)) return;
  shadow.attached = Range::of(attached.home ? attached.home : attached.host, attached.size);
  if (attached.home && attached.size <= largest_home_kept) {
    all.veils.lift(shadow.attached);
    shadow.published.assign(attached.home, attached.home + attached.size);
  }
  std::list<const Allocation*> entry{&attached};
  shadow.mark.emplace(shadow.attached);
  shadow.listed = entry.begin();
  all.attachments.splice(all.attachments.end(), entry);
}

void detach(Attached& attached) noexcept {
  State* const all = existing_state();
  if (!all) return;
  all->update([&] {
    const auto found = all->shadows.find(&attached);
    if (found == all->shadows.end() || !found->second || !found->second->mark) return;
    Shadow& shadow = *found->second;
    all->attachments.erase(shadow.listed);
    try {
      if (!shadow.is_gone) check_mapped(shadow, [&] { return attached_name(attached); }, "the drop of its last handle");
    } catch (const Failure& failure) {
      // A drop cannot fail, and there may be no later call.
      std::fprintf(stderr, "memferry: misuse: %s\n", failure.what());
      all->untold.emplace(&attached.device->description(), failure.what());
    }
    shadow.mark.reset();
  });
}

void check_attachments(const Device& device) {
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
