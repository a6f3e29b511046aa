// What the system says of the cards in this machine, whatever their drivers do.
#pragma once

#include <string>

namespace mfy {

inline constexpr const char* pci_devices = "/sys/bus/pci/devices";

/// Whether a graphics card or an accelerator of that PCI vendor is present.
bool has_card_of(unsigned vendor, const std::string& devices = pci_devices);

/// For an address such as "0000:3B:00.0". any_numa_node if the system does not say.
int numa_node_of_card(const char* address);

}  // namespace mfy
