// What reading and writing files share: the options, the choice of route, and the account of one call's progress.
#pragma once

#include "transfer/end.hpp"

namespace mfy {

struct FileOptions {
  bool (*report)(void* data, Size done, Size total) = nullptr;  // false cancels
  void* report_data = nullptr;
  Route forced = Route::none;
  Memory memory = Memory::device;
  bool direct_io = false;
};

/// Between a file and `end`, on a stream of `device`: direct or staged. Fails if a forced route cannot run.
Route choose_file_route(const Description& device, const End& end, Route forced);

class FileJob {
 public:
  static constexpr Size report_every = 32 * mib;

  /// Makes the first report. `what` is "reading 'name'" or the like.
  FileJob(const FileOptions& options, Size total, std::string what);

  const FileOptions& options() const { return options_; }
  Size remaining() const { return total_ - done_; }
  /// Reports if that is due. Fails with cancelled.
  void advance(Route route, Size bytes);
  /// Counts the job in the stream's statistics.
  Transfer finish(Stream& stream) const;

 private:
  void report();

  FileOptions options_;
  std::string what_;
  Size total_;
  Size done_ = 0;
  Size reported_ = 0;
  std::array<Size, route_count> carried_{};
};

/// Has the checker, the trace and the log see `work`, which moves the slices from or to a file by one route.
void observe_file(Stream& stream, std::string_view path, std::span<const Slice> slices, bool into_slices, Route route,
                  const std::function<void()>& work);

/// Calls `visit(run)` for each longest run of neighbours that have the same `key(item)`.
template <class Item, class Key, class Visit>
void for_each_run(std::span<const Item> items, Key&& key, Visit&& visit) {
  while (!items.empty()) {
    const auto first = key(items.front());
    Size count = 1;
    while (count < items.size() && key(items[count]) == first) ++count;
    visit(items.first(count));
    items = items.subspan(count);
  }
}

}  // namespace mfy
