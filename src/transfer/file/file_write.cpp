#include "transfer/file/file_write.hpp"

#include "transfer/checked_copy.hpp"

namespace mfy {
namespace {

/// Calls `visit(slices, run)` for the slices that go one way.
template <class Visit>
void for_each_write_run(Stream& stream, std::span<const Slice> all, const OutputFile& file, Route forced,
                        Visit&& visit) {
  const auto key = [&](Slice slice) { return std::pair(file_method(stream, slice, forced), slice.allocation->device); };
  for_each_run(all, key, [&](std::span<const Slice> slices) {
    FileRun run{file.path(), route_of(key(slices.front()).first), {}};
    run.touches.reserve(slices.size());
    for (const Slice& slice : slices) {
      run.touches.push_back({slice});
      run.bytes += slice.size;
    }
    visit(slices, run);
  });
}

/// Drops the empty slices, and returns the bytes of the others.
Size check_sources(Stream& stream, std::vector<Slice>& slices, Route forced) {
  stream.timeline().check();
  std::erase_if(slices, [](Slice slice) { return slice.size == 0; });
  Size total = 0;
  for (const Slice& slice : slices) {
    check_source(stream, slice, forced);
    total += slice.size;
  }
  return total;
}

}  // namespace

void check_source(Stream& stream, Slice slice, Route forced) {
  if (slice.size == 0) return;
  slice.allocation->check_access(false);
  file_method(stream, slice, forced);
}

void write_slices(FileCall& call, std::span<const Slice> slices, OutputFile& file) {
  for_each_write_run(call.stream(), slices, file, call.options().forced,
                     [&](std::span<const Slice> alike, const FileRun& run) {
                       call.observed_run(run, [&](Stream& near) {
                         call.drive(write_spans(run.route == Route::staged ? &near : nullptr, alike, file));
                       });
                     });
}

void write_rearranged(FileCall& call, const Slice& from, const Strides& strides, OutputFile& file) {
  const ListRuns runs = [&](Size most) { return runs_of(strides, source, most); };
  call.observed_run({file.path(), Route::packed, {{from, false, false, &runs}}, strides.bytes()},
                    [&](Stream& near) { call.drive(rearranged_write_spans(near, from, strides, file)); });
}

Transfer write_file(Stream& stream, const std::string& path, std::vector<Slice> slices, const FileOptions& options) {
  const Size total = check_sources(stream, slices, options.forced);
  OutputFile file(path, total, options.direct_io);
  FileCall call(stream, options, total, text("writing ", in_quotes(path)));
  write_slices(call, slices, file);
  file.commit();
  return call.finish();
}

Ref<Request> start_write_file(Stream& stream, const std::string& path, std::vector<Slice> slices,
                              const FileOptions& options) {
  const Size total = check_sources(stream, slices, options.forced);
  BackgroundFileCall call(stream, options, BackgroundJob::Kind::file_write, text("writing ", in_quotes(path)));
  BackgroundJob& job = call.job();
  OutputFile& file = job.keep(std::make_shared<OutputFile>(path, total, options.direct_io));
  const auto& parts = job.keep(std::make_shared<std::vector<Slice>>(std::move(slices)));
  for_each_write_run(stream, parts, file, options.forced, [&](std::span<const Slice> alike, FileRun& run) {
    job.add(write_spans(call.add_run(std::move(run)), alike, file));
  });
  job.add(commit_span(file));
  return call.start();
}

}  // namespace mfy
