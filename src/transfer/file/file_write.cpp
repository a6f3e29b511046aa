#include "transfer/file/file_write.hpp"

#include "transfer/ring.hpp"

namespace mfy {
namespace {

Route route_for(Stream& stream, Slice slice, Route forced) {
  return choose_file_route(stream.device().description(), End::of(stream.device(), slice), forced);
}

void write_in_place(Stream& stream, std::span<const Slice> slices, OutputFile& file, FileJob& job) {
  std::vector<Access> accesses(slices.size());
  std::ranges::transform(slices, accesses.begin(), [](Slice slice) { return Access{slice.allocation}; });
  stream.wait_for_host_access(accesses);
  for (const Slice& slice : slices) {
    for (Size at = 0; at < slice.size; at += FileJob::report_every) {
      const Size count = std::min(slice.size - at, FileJob::report_every);
      file.append({slice.host() + at, count});
      job.advance(Route::direct, count);
    }
  }
}

/// While one room goes to the file, the device fills those after it. Small slices share a room, and so a wait.
void write_staged(Stream& stream, std::span<const Slice> slices, OutputFile& file, FileJob& job) {
  Size left = 0;
  for (const Slice& slice : slices) left += slice.size;
  const Size step = Ring::step_for(left);
  Ring ring(stream);
  for (Size at = 0; left != 0;) {
    Room room = ring.take(std::min(step, left));
    const Size size = room.size();
    for (Size used = 0; used < size;) {
      const Size count = std::min(slices.front().size - at, size - used);
      const End end = End::of(stream.device(), slices.front()) + at;
      const Access access = end.read();
      stream.submit({&access, 1}, [&](Queue& queue, Tick tick) {
        room.used_by(tick);
        enqueue_copy(queue, end, End::of_room(room.data() + used), count);
      });
      used += count;
      at = (at + count) % slices.front().size;
      if (at == 0) slices = slices.subspan(1);
    }
    left -= size;
    ring.when_written(std::move(room), [&file, &job, size](std::byte* data) {
      file.append({data, size});
      job.advance(Route::staged, size);
    });
  }
  ring.finish();
}

}  // namespace

void check_source(Stream& stream, Slice slice, Route forced) {
  if (slice.size == 0) return;
  slice.allocation->check_access(false);
  route_for(stream, slice, forced);
}

void write_slices(Stream& stream, std::span<const Slice> slices, OutputFile& file, FileJob& job) {
  const auto key = [&](Slice slice) {
    return std::pair(route_for(stream, slice, job.options().forced), slice.allocation->device);
  };
  for_each_run(slices, key, [&](std::span<const Slice> run) {
    const Route route = key(run.front()).first;
    const auto write = route == Route::direct ? write_in_place : write_staged;
    observe_file(stream, file.path(), run, false, route, [&] {
      on_owning_device(stream, End::of(stream.device(), run.front()),
                       [&](Stream& near) { write(near, run, file, job); });
    });
  });
}

Transfer write_file(Stream& stream, const std::string& path, std::vector<Slice> slices, const FileOptions& options) {
  stream.timeline().check();
  std::erase_if(slices, [](Slice slice) { return slice.size == 0; });
  Size total = 0;
  for (const Slice& slice : slices) {
    check_source(stream, slice, options.forced);
    total += slice.size;
  }
  OutputFile file(path, total, options.direct_io);
  FileJob job(options, total, text("writing ", in_quotes(path)));
  write_slices(stream, slices, file, job);
  file.commit();
  return job.finish(stream);
}

}  // namespace mfy
