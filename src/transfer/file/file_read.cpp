#include "transfer/file/file_read.hpp"

#include "transfer/mapping.hpp"
#include "transfer/ring.hpp"

namespace mfy {
namespace {

// Mapping an OpenCL buffer costs so much that a plain write wins below this size.
constexpr Size map_from = 4 * mib;
// The threads wait for each other after each round, so rounds are long when nobody watches the progress.
constexpr Size unwatched_round = gib;

enum class Way { in_place, mapped, staged };

Way way_for(Stream& stream, Slice to, Route forced) {
  if (choose_file_route(stream.device().description(), End::of(stream.device(), to), forced) == Route::direct) {
    return Way::in_place;
  }
  // A mapping bars all other work on its allocation, which is harmless only if the read takes all of it.
  const Description& device = to.allocation->device->description();
  const bool maps_in_place = device.offers_shared && device.driver_maps && !to.home();
  const bool maps = forced == Route::none && maps_in_place && to.size >= map_from && to.size == to.allocation->size;
  return maps ? Way::mapped : Way::staged;
}

class Reader {
 public:
  Reader(Stream& stream, FileJob& job) : stream_(stream), job_(job), reads_(job.options().direct_io) {}

  void read_in_place(std::span<const FileRead> reads) {
    std::vector<Access> accesses(reads.size());
    std::ranges::transform(reads, accesses.begin(), [](const FileRead& read) { return writing(read.to); });
    stream_.wait_for_host_access(accesses);
    for (const FileRead& read : reads) add_to_round(read, read.to.host());
    finish_round();
  }

  void read_mapped(const FileRead& read) {
    Mapping mapping(stream_, read.to, MapMode::overwrite);
    try {
      add_to_round(read, mapping.data());
      finish_round();
    } catch (...) {
      ignore_errors([&] { mapping.unmap(); });
      throw;
    }
    mapping.unmap();
  }

  /// While the threads fill one room, the device empties those before it.
  void read_staged(std::span<const FileRead> reads) {
    Size left = 0;
    for (const FileRead& read : reads) left += read.to.size + padding_before(read, reads);
    const Size step = Ring::step_for(left);
    Ring ring(stream_);
    for (Cursor next{reads}; !next.reads.empty();) {
      Size bytes = 0;
      {
        Room room = ring.take(std::min(step, left));
        left -= plan_uploads(next, room);
        bytes = reads_.run();
        submit_uploads(room);
      }
      job_.advance(Route::staged, bytes);
    }
  }

 private:
  struct Cursor {
    std::span<const FileRead> reads;
    Size at = 0;  // in the first of them
  };
  struct Upload {
    Size in_room;
    Slice to;
  };

  static Size padding_before(const FileRead& read, std::span<const FileRead> all) {
    if (!read.follows_padding || &read == all.data()) return 0;
    const Slice& before = (&read - 1)->to;
    return read.to.offset - before.offset - before.size;
  }

  void add_to_round(const FileRead& read, std::byte* to) {
    const Size round = job_.options().report ? FileJob::report_every : unwatched_round;
    reads_.expect(job_.remaining());
    for (Size at = 0; at < read.to.size;) {
      const Size count = std::min(read.to.size - at, round_up(round - reads_.bytes(), FileRegion::grain));
      reads_.add(read.from, at, count, to + at);
      at += count;
      if (reads_.bytes() >= round || reads_.is_full()) finish_round();
    }
  }

  void finish_round() { job_.advance(Route::direct, reads_.run()); }

  /// Lays the next reads out in the room, and returns how much of it they take.
  Size plan_uploads(Cursor& next, const Room& room) {
    reads_.expect(room.size());
    uploads_.clear();
    Size used = 0;
    while (!next.reads.empty() && !reads_.is_full()) {
      const FileRead& read = next.reads.front();
      Slice* const last = uploads_.empty() ? nullptr : &uploads_.back().to;
      const Size gap = last ? read.to.offset - last->offset - last->size : 0;
      const bool joins = last && last->allocation == read.to.allocation && (gap == 0 || read.follows_padding);
      const Size start = std::min(used + (joins ? gap : 0), room.size());
      const Size rest = read.to.size - next.at;
      const Size count = rest <= room.size() - start ? rest : round_down(room.size() - start, FileRegion::grain);
      if (count == 0) break;
      reads_.add(read.from, next.at, count, room.data() + start);
      if (joins) {
        last->size += gap + count;
      } else {
        uploads_.push_back({start, read.to.part(next.at, count)});
      }
      used = start + count;
      if (count < rest) {
        next.at += count;
        break;
      }
      next = {next.reads.subspan(1)};
    }
    return used;
  }

  void submit_uploads(Room& room) {
    for (const Upload& upload : uploads_) {
      const End end = End::of(stream_.device(), upload.to);
      const Access access = end.write(upload.to.size);
      stream_.submit({&access, 1}, [&](Queue& queue, Tick tick) {
        room.used_by(tick);
        enqueue_copy(queue, End::of_room(room.data() + upload.in_room), end, upload.to.size);
      });
    }
  }

  Stream& stream_;
  FileJob& job_;
  ParallelReads reads_;
  std::vector<Upload> uploads_;
};

/// Where a slice lies among all the memory of the process: in which space, and at which addresses there.
struct Location {
  Size space;
  Size begin;
  Size end;

  static Location of(Slice slice) {
    const std::byte* const host = slice.allocation->is_shared_import() ? slice.home() : slice.host();
    if (host) return {0, address_of(host), address_of(host) + slice.size};
    const auto [storage, offset] = slice.place();
    const void* const space = storage->address != 0 ? slice.allocation->device : storage->handle;
    return {address_of(space), storage->address + offset, storage->address + offset + slice.size};
  }
  friend auto operator<=>(const Location&, const Location&) = default;
};

}  // namespace

void check_destination(Stream& stream, Slice slice, Route forced) {
  check_writable(slice);
  way_for(stream, slice, forced);
}

void check_apart(std::span<const Slice> slices) {
  std::vector<Location> locations(slices.size());
  std::ranges::transform(slices, locations.begin(), Location::of);
  std::ranges::sort(locations);
  const auto overlap = [](const Location& a, const Location& b) { return a.space == b.space && b.begin < a.end; };
  if (const auto first = std::ranges::adjacent_find(locations, overlap); first != locations.end()) {
    fail(Code::overlap, "two destinations, of ", Bytes{first->end - first->begin}, " and ",
         Bytes{first[1].end - first[1].begin}, ", overlap");
  }
}

void read_regions(Stream& stream, std::span<const FileRead> reads, FileJob& job) {
  const auto key = [&](const FileRead& read) {
    return std::pair(way_for(stream, read.to, job.options().forced), read.to.allocation->device);
  };
  for_each_run(reads, key, [&](std::span<const FileRead> run) {
    const Way way = key(run.front()).first;
    std::vector<Slice> slices(run.size());
    std::ranges::transform(run, slices.begin(), &FileRead::to);
    const auto read_on = [&](Stream& near) {
      Reader reader(near, job);
      if (way == Way::in_place) return reader.read_in_place(run);
      if (way == Way::staged) return reader.read_staged(run);
      for (const FileRead& read : run) reader.read_mapped(read);
    };
    const Route route = way == Way::staged ? Route::staged : Route::direct;
    observe_file(stream, run.front().from.file->path(), slices, true, route,
                 [&] { on_owning_device(stream, End::of(stream.device(), slices.front()), read_on); });
  });
}

Transfer read_file(Stream& stream, std::string path, std::span<const FileRange> ranges, const FileOptions& options) {
  stream.timeline().check();
  const InputFile file(std::move(path));
  std::vector<FileRead> reads;
  std::vector<Slice> destinations;
  Size total = 0;
  for (const auto& [offset, to] : ranges) {
    if (!fits(offset, to.size, file.size())) {
      fail(Code::out_of_range, "the ", Bytes{to.size}, " at offset ", offset, " reach past the end of ",
           in_quotes(file.path()), ", which has ", Bytes{file.size()});
    }
    if (to.size == 0) continue;
    check_destination(stream, to, options.forced);
    reads.push_back({{&file, offset, to.size}, to});
    destinations.push_back(to);
    total += to.size;
  }
  check_apart(destinations);
  std::ranges::sort(reads, {}, [](const FileRead& read) { return read.from.offset; });  // as a disk likes it
  FileJob job(options, total, text("reading ", in_quotes(file.path())));
  read_regions(stream, reads, job);
  return job.finish(stream);
}

}  // namespace mfy
