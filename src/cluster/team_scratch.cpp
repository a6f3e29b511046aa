#include "cluster/team_scratch.hpp"

#include <unordered_map>

namespace mfy {
namespace {

struct Binding {
  Ref<Team> team;
  Size scratch = 0;  // its number in the team's heap
};

/// Teams are dropped outside the mutex.
struct Bindings {
  std::mutex mutex;
  std::unordered_map<Size, Binding> entries;
};

constexpr Size team_bit = Size{1} << 63;
std::atomic<Size> last_team_scratch_id{team_bit};

Binding binding_of(Size id) {
  auto& table = per_process<Bindings>();
  const std::lock_guard lock(table.mutex);
  const auto found = table.entries.find(id);
  return found == table.entries.end() ? Binding() : found->second;
}

}  // namespace

bool is_team_scratch(Size id) { return (id & team_bit) != 0; }

void reserve_team_scratch(Size& id, Team& team, Size bytes, std::optional<Failure> objection) {
  const Binding bound = binding_of(id);
  if (!objection && (bound.team ? bound.team.get() != &team : id != 0 && !is_team_scratch(id))) {
    objection.emplace(Code::invalid_argument, "the scratch is bound to another team, or to a device; release it first");
  }
  const Size scratch = team.heap().reserve_scratch(bound.scratch, bytes, std::move(objection));
  if (bound.team) return;
  auto& table = per_process<Bindings>();
  const std::lock_guard lock(table.mutex);
  id = ++last_team_scratch_id;
  table.entries[id] = {Ref(team), scratch};
}

void reserve_bound_scratch(Size id, const Device* device, Size bytes) {
  const Binding bound = binding_of(id);
  if (!bound.team) fail(Code::misuse, "the team of this symmetric scratch has been closed; reserve it on another team");
  const auto check_device = [&] {
    if (!device || device == &bound.team->device()) return;
    fail(Code::invalid_argument, "the scratch is bound to a team on ", bound.team->device().description().name,
         ", not to ", device->description().name, "; release it first");
  };
  bound.team->heap().reserve_scratch(bound.scratch, bytes, failure_of(check_device));
}

BufferRef team_scratch_buffer(Size id, Memory side) {
  const Binding bound = binding_of(id);
  if (!bound.team) return {};
  bound.team->check();
  return bound.team->heap().scratch_side(bound.scratch, side);
}

void unbind_scratch(Size id) {
  auto& table = per_process<Bindings>();
  std::unique_lock lock(table.mutex);
  const auto unbound = table.entries.extract(id);
  lock.unlock();
  if (unbound) unbound.mapped().team->heap().drop_scratch(unbound.mapped().scratch);
}

void unbind_all_scratch(const Team& team) {
  auto& table = per_process<Bindings>();
  const std::lock_guard lock(table.mutex);
  // The caller has a reference, so none of these is the last.
  std::erase_if(table.entries, [&](const auto& entry) { return entry.second.team.get() == &team; });
}

}  // namespace mfy
