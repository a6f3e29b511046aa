#include "cluster/placement.hpp"

#include <sys/utsname.h>

#include "base/settings.hpp"
#include "cluster/small_reduction.hpp"

namespace mfy {

void find_place_on_node(Engine& engine) {
  utsname system{};
  uname(&system);
  const auto own = static_cast<std::int64_t>(std::hash<std::string_view>{}(system.nodename) >> 1);
  EngineFacts& facts = engine.facts;
  facts.node_rank = facts.node_size = 0;
  constexpr int step = Engine::max_values;
  for (int first = 0; first < facts.size; first += step) {
    std::vector<std::int64_t> names(static_cast<Size>(std::min(step, facts.size - first)), -1);
    if (facts.rank >= first && facts.rank < first + step) names[static_cast<Size>(facts.rank - first)] = own;
    SmallReduction greatest;
    for (greatest.start(engine, names); !greatest.advance();) std::this_thread::yield();
    for (int rank = first; const std::int64_t name : greatest.result()) {
      if (rank++ == facts.rank) facts.node_rank = facts.node_size;
      if (name == own) ++facts.node_size;
    }
  }
}

Ref<Device> open_device_for_rank(std::string_view name, int node_rank) {
  if (node_rank < 0) fail(Code::invalid_argument, "a rank's place on its node is ", node_rank, "; they count from 0");
  DeviceId id = find_device(name);
  const std::string typed = normalised(name).empty() ? text_setting("MEMFERRY_DEVICE").value_or("") : std::string(name);
  if (typed.find(':') != std::string::npos) return Device::open(id);
  // A rank that got the CPU behind a node's GPUs would hold up all the others.
  const std::vector<Description>& all = report_of(id.api).devices;
  std::vector<Size> alike;
  for (Size index = 0; index < all.size(); ++index) {
    if (all[index].kind == all.front().kind) alike.push_back(index);
  }
  id.index = alike[static_cast<Size>(node_rank) % alike.size()];
  return Device::open(id);
}

}  // namespace mfy
