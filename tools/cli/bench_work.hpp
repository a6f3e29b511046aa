// The kinds of work that `memferry bench` measures.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace cli {

enum class Work { pageable, pinned, link, staged, bare, ring, fresh_warm, fresh_cold, host_memory };

/// In the order of the report.
inline constexpr std::array all_works{Work::pageable, Work::pinned,     Work::link,       Work::staged,     Work::bare,
                                      Work::ring,     Work::fresh_warm, Work::fresh_cold, Work::host_memory};

/// As in --only and in the JSON.
constexpr std::string_view name_of(Work work) {
  constexpr std::array<std::string_view, all_works.size()> names{
      "pageable", "pinned", "link", "staged", "bare", "ring", "fresh_warm", "fresh_cold", "host_memory"};
  return names[static_cast<std::size_t>(work)];
}

}  // namespace cli
