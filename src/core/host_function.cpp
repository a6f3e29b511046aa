#include "core/host_function.hpp"

#include "core/deferred.hpp"
#include "core/restraint.hpp"

namespace mfy {
namespace {

void run_guarded(Timeline& timeline, Size tick, const HostWork& function) {
  // A driver's queue goes on after an earlier function has failed; the user's later ones must not.
  if (timeline.has_failed_before(tick)) return;
  try {
    const HostFunctionScope scope;
    function();
  } catch (...) {
    timeline.fail_at(tick, current_failure());
    throw;
  }
}

}  // namespace

void run_host_function(Stream& stream, std::vector<Access> accesses, std::shared_ptr<void> kept, HostWork function) {
  collect_deferred_if_due();
  Timeline& timeline = stream.timeline();
  timeline.check();
  if (!stream.device().description().runs_host_work) {
    stream.clear_for(accesses);
    attempt([&] { run_guarded(timeline, timeline.submitted() + 1, function); });
    return;
  }
  const Ref<Attached> keeper = Attached::create(stream.device(), Memory::borrowed, 0);
  keeper->owners.push_back(std::move(kept));
  accesses.push_back({keeper.get()});
  stream.submit(accesses, [&](Queue& queue, Size tick) {
    queue.call([&timeline, tick, function = std::move(function)] { run_guarded(timeline, tick, function); });
  });
}

}  // namespace mfy
