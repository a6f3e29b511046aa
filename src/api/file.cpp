// The entry points of memferry/c/file.h.
#include "api/file_boundary.hpp"
#include "transfer/file/file_read.hpp"
#include "transfer/file/file_write.hpp"

using namespace mfy;

namespace {

std::vector<FileRange> ranges_of(const mfy_file_range* ranges, Size count) {
  std::vector<FileRange> own;
  for (const auto& range : list_of(ranges, count, "the list of ranges"))
    own.push_back({range.offset, from_c(range.buffer)});
  return own;
}

std::vector<Slice> slices_of(const mfy_buffer* buffers, Size count) {
  std::vector<Slice> slices;
  for (const mfy_buffer& buffer : list_of(buffers, count, "the list of buffers")) slices.push_back(from_c(buffer));
  return slices;
}

}  // namespace

FileOptions mfy::options_of(const mfy_file_options* options) {
  const mfy_file_options given = read_struct(options);
  if (given.direct_io && given.through_cache)
    fail(Code::invalid_argument, "direct_io and through_cache exclude each other");
  if (given.offset != 0 && !given.in_place)
    fail(Code::invalid_argument, "an offset is only for a write that is in_place");
  const auto unless_zero = [](Size bytes) { return bytes == 0 ? std::nullopt : std::optional(bytes); };
  return {.report = given.progress.report,
          .report_data = given.progress.data,
          .forced = enum_from_c(given.route, Route::none, Route::packed, "mfy_route"),
          .memory = enum_from_c(given.memory, Memory::device, Memory::borrowed, "mfy_memory"),
          .cache = given.direct_io       ? CacheUse::never
                   : given.through_cache ? CacheUse::always
                                         : CacheUse::automatic,
          .convert = given.convert,
          .dtype = given.dtype.bits == 0 ? std::nullopt : std::optional(from_c(given.dtype)),
          .durable = !given.skip_sync,
          .in_place_at = given.in_place ? std::optional(given.offset) : std::nullopt,
          .max_shard_bytes = unless_zero(given.max_shard_bytes),
          .snapshot_bytes = unless_zero(given.snapshot_bytes),
          .waits_for_snapshot = !given.skip_snapshot_wait};
}

mfy_status mfy_read_file(mfy_stream* stream, const char* path, const mfy_file_range* ranges, uint64_t count,
                         const mfy_file_options* options, mfy_transfer* transfer) {
  return api_call([&] {
    report(read_file(from_c(stream), path_of(path), ranges_of(ranges, count), options_of(options)), transfer);
  });
}

mfy_status mfy_write_file(mfy_stream* stream, const char* path, const mfy_buffer* buffers, uint64_t count,
                          const mfy_file_options* options, mfy_transfer* transfer) {
  return api_call([&] {
    report(write_file(from_c(stream), path_of(path), slices_of(buffers, count), options_of(options)), transfer);
  });
}

mfy_status mfy_start_read_file(mfy_stream* stream, const char* path, const mfy_file_range* ranges, uint64_t count,
                               const mfy_file_options* options, mfy_request** request) {
  return api_call([&] {
    mfy_request*& result = required(request, "the request to fill in");
    result = to_c(start_read_file(from_c(stream), path_of(path), ranges_of(ranges, count), options_of(options)));
  });
}

mfy_status mfy_start_write_file(mfy_stream* stream, const char* path, const mfy_buffer* buffers, uint64_t count,
                                const mfy_file_options* options, mfy_request** request) {
  return api_call([&] {
    mfy_request*& result = required(request, "the request to fill in");
    result = to_c(start_write_file(from_c(stream), path_of(path), slices_of(buffers, count), options_of(options)));
  });
}
