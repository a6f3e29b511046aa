#include "transfer/file/file_read.hpp"

#include "transfer/mapping.hpp"
#include "transfer/plan/collisions.hpp"

namespace mfy {
namespace {

void check_apart(std::span<const Slice> slices) {
  std::vector<CopySide> sides;
  for (const Slice& slice : slices)
    sides.push_back({Endpoint::of(*slice.allocation->device, slice).location(), sides.size(), destination});
  if (const auto found = find_collision(sides, SideShapes::dense())) {
    fail(Code::overlap, "two destinations, of ", Bytes{slices[found->written].size}, " and ",
         Bytes{slices[found->other].size}, ", overlap");
  }
}

void read_mapped(FileCall& call, Stream& stream, const FileRead& read, Gathers& gathers) {
  Mapping mapping(stream, read.to, MapMode::overwrite);
  try {
    call.drive(read_spans(nullptr, {&read, 1}, gathers, mapping.data()));
  } catch (...) {
    ignore_errors([&] { mapping.unmap(); });
    throw;
  }
  mapping.unmap();
}

/// The ranges that are not empty, in the order of the file, as a disk likes it.
std::vector<FileRead> checked_reads(Stream& stream, const InputFile& file, std::span<const FileRange> ranges,
                                    Route forced) {
  std::vector<FileRead> reads;
  std::vector<Slice> destinations;
  for (const auto& [offset, to] : ranges) {
    if (!fits(offset, to.size, file.size())) {
      fail(Code::out_of_range, "the ", Bytes{to.size}, " at offset ", offset, " reach past the end of ",
           in_quotes(file.path()), ", which has ", Bytes{file.size()});
    }
    if (to.size == 0) continue;
    check_destination(stream, to, forced);
    reads.push_back({{&file, offset, to.size}, to});
    destinations.push_back(to);
  }
  check_apart(destinations);
  std::ranges::sort(reads, {}, [](const FileRead& read) { return read.from.offset; });
  return reads;
}

Size bytes_of(std::span<const FileRead> reads) {
  Size total = 0;
  for (const FileRead& read : reads) total += read.to.size;
  return total;
}

void read_ranges(FileCall& call, std::span<const FileRead> reads) {
  std::vector<CacheChoice::Extent> extents;
  extents.reserve(reads.size());
  for (const FileRead& read : reads) extents.push_back({read.from.file, read.from.offset, read.to.size});
  read_regions(call, reads, call.keep(std::make_shared<Gathers>(CacheChoice(call.options().cache, extents))));
}

}  // namespace

void check_destination(Stream& stream, Slice slice, Route forced) {
  check_writable(slice);
  file_method(stream, slice, forced);
}

void read_regions(FileCall& call, std::span<const FileRead> reads, Gathers& gathers) {
  const auto key = [&](const FileRead& read) {
    return std::pair(file_method(call.stream(), read.to, call.options().forced, call.blocks()),
                     read.to.allocation->device);
  };
  for_each_run(reads, key, [&](std::span<const FileRead> alike) {
    const FileMethod method = key(alike.front()).first;
    FileRun run{alike.front().from.file->path(), route_of(method), {}, bytes_of(alike)};
    run.touches.reserve(alike.size());
    for (const FileRead& read : alike) run.touches.push_back({read.to, true});
    call.move(std::move(run), [&](Stream& near) {
      if (method != FileMethod::mapped) {
        return call.drive(read_spans(method == FileMethod::staged ? &near : nullptr, alike, gathers));
      }
      for (const FileRead& read : alike) read_mapped(call, near, read, gathers);
    });
  });
}

void read_rearranged(FileCall& call, std::span<const RearrangedRead> reads, Gathers& gathers) {
  // Conversions by the CPU go together. Each other read holds staging memory or a workspace, and goes alone.
  const auto key = [&](const RearrangedRead& read) -> const void* {
    if (read.conversion && Endpoint::of(call.stream().device(), read.to).host) return read.to.allocation->device;
    return &read;
  };
  for_each_run(reads, key, [&](std::span<const RearrangedRead> alike) {
    FileRun run{alike.front().from.file->path(), Route::packed, {}};
    for (const auto& [from, to, strides, conversion] : alike) {
      const Strides written = conversion ? Converted{strides, *conversion}.bytes_of(destination) : strides;
      run.add_rearranged(to, destination, written, strides.bytes());
    }
    call.move(std::move(run), [&](Stream& near) {
      std::vector<std::unique_ptr<SpanSource>> each;
      for (const auto& [from, to, strides, conversion] : alike) {
        each.push_back(conversion ? converted_read_spans(near, from, to, {strides, *conversion}, gathers)
                                  : rearranged_read_spans(near, from, to, strides, gathers));
      }
      call.drive(each.size() == 1 ? std::move(each.front()) : std::make_unique<JoinedSpans>(std::move(each)));
    });
  });
}

Transfer read_file(Stream& stream, const std::string& path, std::span<const FileRange> ranges,
                   const FileOptions& options) {
  stream.timeline().check();
  const InputFile file(path);
  const std::vector<FileRead> reads = checked_reads(stream, file, ranges, options.forced);
  BlockingFileCall call(stream, options, bytes_of(reads), text("reading ", in_quotes(path)));
  read_ranges(call, reads);
  return call.finish();
}

Ref<Request> start_read_file(Stream& stream, const std::string& path, std::span<const FileRange> ranges,
                             const FileOptions& options) {
  stream.timeline().check();
  BackgroundFileCall call(stream, options, BackgroundJob::Kind::file_read, text("reading ", in_quotes(path)));
  read_ranges(call, checked_reads(stream, call.keep(std::make_shared<InputFile>(path)), ranges, options.forced));
  return call.start();
}

}  // namespace mfy
