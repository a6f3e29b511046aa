// A tensor whose layout is not its file's passes through host memory in blocks of a bounded size.
#pragma once

#include <numeric>

#include "tensor/layout.hpp"
#include "transfer/file/file_job.hpp"

namespace mfy {

inline constexpr Size block_bytes = 8 * mib;

/// The same elements with their axes so arranged that row-major order is `order`.
inline Layout in_order(const Layout& layout, Order order) {
  if (order == Order::row_major) return layout;
  std::vector<Size> axes(layout.axes.size());
  std::iota(axes.rbegin(), axes.rend(), Size{0});
  return layout.permute(axes);
}

/// Calls `visit(view)` for views of at most block_bytes, which give the elements in row-major order.
template <class Visit>
void for_each_block(const Layout& layout, Visit&& visit) {  // NOLINT(misc-no-recursion): as deep as the rank
  if (layout.bytes() <= block_bytes) return visit(layout);
  const Size rows = layout.axes[0].count;
  const Size step = block_bytes / divide_up(layout.bytes(), rows);
  for (Size row = 0; row < rows; row += std::max<Size>(step, 1)) {
    if (step == 0) {
      for_each_block(layout.select(0, row), visit);
    } else {
      visit(layout.slice(0, row, std::min(step, rows - row), 1));
    }
  }
}

inline void check_no_route_forced(const FileOptions& options) {
  if (options.forced == Route::none) return;
  fail(Code::unsupported, "the ", name_of(options.forced), " route cannot carry a layout that is not the file's");
}

}  // namespace mfy
