#include "base/os/shared_library.hpp"

#include <link.h>

namespace mfy {

std::string SharedLibrary::path() const {
  const link_map* map = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

std::string loaded_library(std::string_view prefix) {
  struct Search {
    std::string_view prefix, found;
  } search{prefix, {}};
  const auto visit = [](dl_phdr_info* library, std::size_t, void* given) {
    auto& [wanted, found] = *static_cast<Search*>(given);
    const std::string_view path = library->dlpi_name;
    if (path.substr(path.rfind('/') + 1).starts_with(wanted)) found = path;
    return found.empty() ? 0 : 1;
  };
  dl_iterate_phdr(visit, &search);
  return std::string(search.found);
}

}  // namespace mfy
