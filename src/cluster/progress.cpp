#include "cluster/progress.hpp"

#include <set>

#include "base/os/process.hpp"
#include "cluster/team.hpp"
#include "device/call_guard.hpp"

namespace mfy {
namespace {

/// The progress thread holds the mutex while it is in a team, and takes no reference: the last one calls the engine's
/// owner, which is for the user's threads. So a team's own mutex is never held when this one is taken.
struct LiveTeams {
  std::mutex mutex;  // guards the set
  std::set<Team*> all;
};

/// The next one in the order of addresses.
Ref<Team> team_after(Team* before) {
  auto& teams = per_process<LiveTeams>();
  const std::lock_guard lock(teams.mutex);
  const auto found = std::find_if(teams.all.upper_bound(before), teams.all.end(), std::mem_fn(&Team::retain_if_alive));
  return Ref<Team>::adopt(found == teams.all.end() ? nullptr : *found);
}

bool advance_those_of_this_thread() noexcept {
  if (is_exiting() || is_inside_host_function()) return !is_exiting();
  bool has_more = false;
  ignore_errors([&] {
    for (Ref<Team> team = team_after(nullptr); team; team = team_after(team.get()))
      has_more = team->advance_for_this_thread() || has_more;
  });
  return has_more;
}

Polled advance_those_for_any_thread() noexcept {
  Polled all = Polled::finished;
  ignore_errors([&] {
    auto& teams = per_process<LiveTeams>();
    const std::lock_guard lock(teams.mutex);
    for (Team* const team : teams.all) {
      const Polled own = is_exiting() ? Polled::finished : team->advance_in_background();
      if (own == Polled::moved || all == Polled::finished) all = own;
    }
  });
  return all;
}

}  // namespace

void enlist(Team& team) {
  auto& teams = per_process<LiveTeams>();
  const std::lock_guard lock(teams.mutex);
  teams.all.insert(&team);
}

void delist(Team& team) noexcept {
  ignore_errors([&] {
    auto& teams = per_process<LiveTeams>();
    const std::lock_guard lock(teams.mutex);
    teams.all.erase(&team);
  });
}

void advance_in_waits() noexcept { side_work = advance_those_of_this_thread; }

void advance_on_progress_thread() { poll_in_background(advance_those_for_any_thread); }

}  // namespace mfy
