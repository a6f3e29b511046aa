// A rank's place on its node, and the device that follows from it.
#pragma once

#include "cluster/engine.hpp"
#include "device/device.hpp"

namespace mfy {

/// Collective. Fills in the engine's node_rank and node_size, from the host names of all ranks.
void find_place_on_node(Engine& engine);

/// A name with a number is taken as it is.
Ref<Device> open_device_for_rank(std::string_view name, int node_rank);

}  // namespace mfy
