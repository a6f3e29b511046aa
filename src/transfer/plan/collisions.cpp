#include "transfer/plan/collisions.hpp"

#include <algorithm>
#include <utility>

namespace mfy {
namespace {

// 96 MiB of them.
constexpr Size most_listed_runs = 4 * mib;
// Each may double the list.
constexpr Size most_folds = 8;

/// Some addresses of one side.
struct Claim {
  Range bytes;
  const CopySide* side = nullptr;

  bool writes() const { return side->role == destination; }
};
using Claims = std::vector<Claim>;

void sort_claims(Claims& claims) {
  const auto begin = [](const Claim& claim) { return claim.bytes.begin; };
  if (!std::ranges::is_sorted(claims, {}, begin)) std::ranges::sort(claims, {}, begin);
}

Collision collision_of(const Claim& written, const Claim& other) {
  return {written.side->copy, other.side->copy, !other.writes()};
}

std::optional<Collision> first_collision(Claims& claims) {
  sort_claims(claims);
  std::array<Claim, 2> furthest{};
  for (const Claim& next : claims) {
    if (next.bytes.begin < furthest[destination].bytes.end) return collision_of(furthest[destination], next);
    if (next.writes() && next.bytes.begin < furthest[source].bytes.end) return collision_of(next, furthest[source]);
    if (next.bytes.end > furthest[next.side->role].bytes.end) furthest[next.side->role] = next;
  }
  return {};
}

/// Calls `visit(cluster)` for each group of two or more whose hulls overlap, until it gives something true.
template <class T, class Visit>
auto first_of_clusters(std::span<T> sorted, const Visit& visit) -> decltype(visit(sorted)) {
  while (!sorted.empty()) {
    Size count = 1;
    for (Size end = sorted[0].bytes.end; count < sorted.size() && sorted[count].bytes.begin < end; ++count)
      end = std::max(end, sorted[count].bytes.end);
    if (count > 1) {
      if (auto found = visit(sorted.first(count))) return found;
    }
    sorted = sorted.subspan(count);
  }
  return {};
}

/// A run of bytes that is repeated along some axes. `bytes` is the hull of them all.
struct Lattice : Claim {
  struct Repeat {
    Size count;
    Size step;
  };
  std::vector<Repeat> repeats;

  /// Its bytes modulo `period`, which lie within so many.
  Size width_within(Size period) const {
    Size width = bytes.size();
    for (const auto [count, step] : repeats) width -= step % period == 0 ? (count - 1) * step : 0;
    return width;
  }
};

/// The longest step with which all of them can be folded onto one period, or 0.
Size period_of(std::span<const Lattice> cluster) {
  const auto repeated = std::ranges::max_element(cluster, {}, [](const Lattice& each) { return each.repeats.size(); });
  Size best = 0;
  for (const Lattice::Repeat& repeat : repeated->repeats) {
    const auto fits = [&](const Lattice& each) { return each.width_within(repeat.step) <= repeat.step; };
    if (repeat.step > best && std::ranges::all_of(cluster, fits)) best = repeat.step;
  }
  return best;
}

/// False if each keeps to a part of its own in every period, as the columns of a matrix do, and the layers of a pool
/// that is laid out by block. Those that share a part may take turns again within it.
bool may_collide(std::vector<Lattice> all, Size folds_left) {
  std::ranges::sort(all, {}, [](const Lattice& each) { return each.bytes.begin; });
  return first_of_clusters(std::span<const Lattice>(all), [=](std::span<const Lattice> cluster) {
    if (std::ranges::none_of(cluster, &Claim::writes)) return false;
    const Size period = period_of(cluster);
    if (period == 0 || folds_left == 0) return true;
    std::vector<Lattice> folded;
    for (Lattice each : cluster) {
      const Size first = each.bytes.begin % period;
      const Size width = each.width_within(period);
      std::erase_if(each.repeats, [=](Lattice::Repeat repeat) { return repeat.step % period == 0; });
      // They lie in the second period, and what passes its end is seen again at its start.
      each.bytes = {first, first + width};
      if (first + width > period) folded.push_back(each);
      each.bytes = {period + first, period + first + width};
      folded.push_back(std::move(each));
    }
    return may_collide(std::move(folded), folds_left - 1);
  });
}

Lattice lattice_of(const Claim& hull, const Strides& outline) {
  const Range reach = outline.reach(hull.side->role);
  Lattice lattice{{{hull.bytes.begin + reach.begin, hull.bytes.begin + reach.end}, hull.side}, {}};
  for (const auto& [count, stride] : outline.axes) {
    if (const Size step = magnitude(stride[hull.side->role]); count > 1 && step != 0)
      lattice.repeats.push_back({count, step});
  }
  return lattice;
}

/// Each of these hulls overlaps another of them.
std::optional<Collision> collision_among(std::span<const Claim> hulls, const SideShapes& shapes) {
  const auto written = std::ranges::find_if(hulls, &Claim::writes);
  if (written == hulls.end()) return {};
  const auto other =
      std::ranges::find_if(hulls, [&](const Claim& hull) { return hull.side->copy != written->side->copy; });
  if (other == hulls.end()) return {};

  std::vector<Lattice> lattices;
  for (const Claim& hull : hulls) lattices.push_back(lattice_of(hull, shapes.outline(*hull.side)));
  if (!may_collide(std::move(lattices), most_folds)) return {};
  Claims claims;
  for (const Claim& hull : hulls) {
    const auto runs = shapes.runs(*hull.side, most_listed_runs - claims.size());
    if (!runs) return collision_of(*written, *other);
    for (const Range run : *runs)
      claims.push_back({{hull.bytes.begin + run.begin, hull.bytes.begin + run.end}, hull.side});
  }
  return first_collision(claims);
}

/// The hulls are of one address space.
std::optional<Collision> collision_in(std::span<const Claim> sorted, const SideShapes& shapes) {
  return first_of_clusters(sorted, [&](std::span<const Claim> cluster) { return collision_among(cluster, shapes); });
}

}  // namespace

SideShapes SideShapes::dense() {
  return {[](const CopySide& side) { return Strides{side.where.bytes, {}, {}}; },
          [](const CopySide& side, Size most) {
            return most == 0 ? std::nullopt : std::optional(std::vector{Range{0, side.where.bytes}});
          }};
}

std::optional<Collision> find_collision(std::span<const CopySide> sides, const SideShapes& shapes) {
  Claims on_host;
  Claims on_device;
  on_host.reserve(sides.size());
  // Where every side has a host address, its other one can tell no more.
  const bool needs_device = std::ranges::any_of(sides, [](const CopySide& side) { return side.where.host == 0; });
  for (const CopySide& side : sides) {
    const Location& where = side.where;
    if (where.host != 0) on_host.push_back({{where.host, where.host + where.bytes}, &side});
    if (needs_device && where.on_device) on_device.push_back({{where.address, where.address + where.bytes}, &side});
  }
  sort_claims(on_host);
  if (const auto found = collision_in(on_host, shapes)) return found;

  const auto buffer_of = [](const Claim& claim) { return address_of(claim.side->where.buffer); };
  std::ranges::sort(on_device, {}, [&](const Claim& claim) { return std::pair(buffer_of(claim), claim.bytes.begin); });
  for (auto first = on_device.begin(); first != on_device.end();) {
    const auto end = std::ranges::upper_bound(first, on_device.end(), buffer_of(*first), {}, buffer_of);
    if (const auto found = collision_in({std::exchange(first, end), end}, shapes)) return found;
  }
  return {};
}

}  // namespace mfy
