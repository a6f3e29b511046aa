#include "transfer/file/file_call.hpp"

#include "base/call_scope.hpp"
#include "base/interrupt.hpp"
#include "device/observed.hpp"
#include "transfer/checked_copy.hpp"
#include "transfer/scheduler/job.hpp"

namespace mfy {
namespace {

constexpr Size report_every = 32 * mib;
// What must reach the disk anyway gains nothing from the cache on its way. On ext4, a save of 500 MB past it took half
// the time and a sixth of the CPU.
constexpr Size direct_writes_from = 64 * mib;

const char* reason_for(Route route) {
  if (route == Route::none) return "there is nothing to move";
  if (route == Route::direct) return "the CPU reaches the memory, so nothing stands between it and the file";
  if (route == Route::packed) return "the tensor's layout or type is not the file's";
  return "the CPU does not reach the memory, so the bytes pass through the staging ring";
}

}  // namespace

WriteMode FileOptions::write_mode(Size bytes) const {
  const bool is_large = cache == CacheUse::automatic && durable && !in_place_at && bytes >= direct_writes_from;
  return {cache == CacheUse::never || is_large, durable};
}

FileMethod file_method(Stream& stream, const Slice& slice, Route forced, bool may_map) {
  // A mapping bars all other work on its allocation, which is harmless only if the read takes all of it.
  const Description& owner = slice.allocation->device->description();
  may_map =
      may_map && owner.offers_shared && owner.driver_maps && !slice.home() && slice.size == slice.allocation->size;
  Device& device = stream.device();
  return choose_file_method(device.description(),
                            {Endpoint::of(device, slice).side(device), slice.size, forced, may_map});
}

void check_no_route_forced(const FileOptions& options) {
  if (options.forced == Route::none) return;
  fail(Code::unsupported, "the ", name_of(options.forced),
       " route cannot carry a layout or a type that is not the file's");
}

Transfer FileTally::result(Route forced) const {
  const auto route = static_cast<Route>(std::ranges::max_element(carried_) - carried_.begin());
  Size total = 0;
  for (const Size bytes : carried_) total += bytes;
  return {route, route == forced && total != 0 ? "the options force it" : reason_for(route), total};
}

void FileRun::add_rearranged(const Slice& tensor, Role role, const Strides& touched, Size file_bytes) {
  runs.push_back(std::make_unique<ListRuns>([=](Size most) { return runs_of(touched, role, most); }));
  touches.push_back({tensor, role == destination, false, runs.back().get()});
  bytes += file_bytes;
}

BlockingFileCall::BlockingFileCall(Stream& stream, const FileOptions& options, Size total, std::string what)
    : FileCall(stream, options), what_(std::move(what)), total_(total) {
  report(0);
}

void BlockingFileCall::move(FileRun run, const std::function<void(Stream&)>& work) {
  run.note_writes();
  const Endpoint first = Endpoint::of(stream_.device(), run.touches.front().slice);
  const bool cpu_touches = run.route != Route::staged && first.host;
  const auto ordered_work = [&] {
    if (cpu_touches) {
      std::vector<Access> accesses(run.touches.size());
      std::ranges::transform(run.touches, accesses.begin(),
                             [](const MemoryAccess& touch) { return Access{touch.slice.allocation}; });
      stream_.wait_for_host_access(accesses);
    }
    on_owning_device(stream_, first, work);
    return Transfer{run.route, reason_for(run.route), run.bytes};
  };
  const bool is_left_queued = run.is_read() && run.route != Route::direct && !cpu_touches;
  is_observed() ? observe(stream_, run.operation(is_left_queued ? Timing::source_read : Timing::finished), ordered_work)
                : ordered_work();
  tally_.add(run.route, run.bytes);
}

void BlockingFileCall::drive(std::unique_ptr<SpanSource> spans) {
  run_job(std::move(spans), [this](Size bytes) {
    done_ += bytes;
    while (done_ - reported_ >= report_every) report(reported_ + report_every);
    if (done_ == total_ && done_ != reported_) report(total_);
  });
}

void BlockingFileCall::then(std::function<void()> step) {
  check_interrupt();
  step();
}

void BlockingFileCall::report(Size done) {
  reported_ = done;
  const UsersCode scope;
  if (options_.report && !options_.report(options_.report_data, done, total_)) {
    fail(Code::cancelled, what_, " was cancelled after ", done, " of ", Bytes{total_});
  }
}

Transfer BlockingFileCall::finish() const {
  const Transfer moved = tally_.result(options_.forced);
  stream_.counts().add(moved);
  return moved;
}

BackgroundFileCall::BackgroundFileCall(Stream& stream, const FileOptions& options, BackgroundJob::Kind kind,
                                       std::string what)
    : FileCall(stream, options), job_(std::make_shared<BackgroundJob>(stream, kind, std::move(what))) {
  if (options.report)
    fail(Code::invalid_argument, "a request takes no progress function; ask the request for its progress");
}

void BackgroundFileCall::move(FileRun run, const std::function<void(Stream&)>& work) {
  const FileRun& added = runs_.emplace_back(std::move(run));
  Device& device = stream_.device();
  for (const MemoryAccess& touch : added.touches) job_->use(Endpoint::of(device, touch.slice), touch.writes);
  added.note_writes();
  tally_.add(added.route, added.bytes);
  if (added.route == Route::direct) return work(stream_);
  const Slice& first = added.touches.front().slice;
  Device& near = Endpoint::of(device, first).device_that_reaches(device);
  work(job_->queue_for(near, added.is_read() ? Direction::to_device : Direction::from_device, added.touches));
}

Ref<Request> BackgroundFileCall::start(Size more_bytes) {
  for (const auto& thing : std::exchange(kept_, {})) job_->keep(thing);
  tally_.add(Route::direct, more_bytes);
  return job_->start(tally_.result(options_.forced), [this] {
    for (const FileRun& run : runs_)
      job_->observe(run.operation(Timing::finished), {run.route, reason_for(run.route), run.bytes});
  });
}

}  // namespace mfy
