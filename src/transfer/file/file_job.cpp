#include "transfer/file/file_job.hpp"

#include "device/observed.hpp"

namespace mfy {
namespace {

const char* reason_for(Route route) {
  if (route == Route::none) return "there is nothing to move";
  if (route == Route::direct) return "the CPU reaches the memory, so nothing stands between it and the file";
  if (route == Route::packed) return "the tensor's layout is not the file's";
  return "the CPU does not reach the memory, so file and device take turns on each slot";
}

}  // namespace

Route choose_file_route(const Description& device, const End& end, Route forced) {
  if (forced == Route::none) return end.host ? Route::direct : Route::staged;
  const char* why_not = "a file takes only the direct and staged routes";
  if (forced == Route::direct) why_not = end.host ? nullptr : "the CPU does not reach this device memory";
  if (forced == Route::staged) {
    why_not = end.place.storage || device.runs_host_work ? nullptr : "the buffer is host memory";
  }
  if (!why_not) return forced;
  fail(Code::unsupported, "the ", name_of(forced), " route cannot carry this file on ", device.name, ": ", why_not);
}

void observe_file(Stream& stream, std::string_view path, std::span<const Slice> slices, bool into_slices, Route route,
                  const std::function<void()>& work) {
  if (!is_observed()) return work();
  Transfer moved{route, reason_for(route)};
  std::vector<MemoryAccess> touches;
  for (const Slice slice : slices) {
    touches.push_back({slice, into_slices});
    moved.bytes += slice.size;
  }
  const Timing timing = into_slices && route == Route::staged ? Timing::source_read : Timing::finished;
  observe(stream, {into_slices ? "file read" : "file write", Operation::Kind::transfer, timing, touches, path}, [&] {
    work();
    return moved;
  });
}

FileJob::FileJob(const FileOptions& options, Size total, std::string what)
    : options_(options), what_(std::move(what)), total_(total) {
  report();
}

void FileJob::advance(Route route, Size bytes) {
  carried_[static_cast<Size>(route)] += bytes;
  done_ += bytes;
  if (done_ - reported_ >= report_every || (done_ == total_ && done_ != reported_)) report();
}

void FileJob::report() {
  reported_ = done_;
  if (options_.report && !options_.report(options_.report_data, done_, total_)) {
    fail(Code::cancelled, what_, " was cancelled after ", done_, " of ", Bytes{total_});
  }
}

Transfer FileJob::finish(Stream& stream) const {
  const auto route = static_cast<Route>(std::ranges::max_element(carried_) - carried_.begin());
  const Transfer moved{route, route == options_.forced && total_ != 0 ? "the options force it" : reason_for(route),
                       total_};
  // Rearranged blocks have been counted as the copies that they are.
  if (route != Route::packed)
    stream.counts().add({route, moved.reason, total_ - carried_[static_cast<Size>(Route::packed)]});
  return moved;
}

}  // namespace mfy
