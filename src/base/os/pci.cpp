#include "base/os/pci.hpp"

#include <filesystem>
#include <fstream>

#include "base/failure.hpp"
#include "base/os/pages.hpp"
#include "base/settings.hpp"

namespace mfy {

bool has_card_of(unsigned vendor, const std::string& devices) {
  constexpr unsigned display_class = 0x03;
  constexpr unsigned accelerator_class = 0x12;
  const auto number_in = [](const std::filesystem::path& file) {
    unsigned number = 0;
    std::ifstream(file) >> std::hex >> number;
    return number;
  };
  std::error_code missing;
  for (const auto& device : std::filesystem::directory_iterator(devices, missing)) {
    if (number_in(device.path() / "vendor") != vendor) continue;
    const unsigned kind = number_in(device.path() / "class") >> 16;
    if (kind == display_class || kind == accelerator_class) return true;
  }
  return false;
}

int numa_node_of_card(const char* address) {
  int node = any_numa_node;
  return std::ifstream(text(pci_devices, "/", normalised(address), "/numa_node")) >> node ? node : any_numa_node;
}

}  // namespace mfy
