// Bytes between files and Buffers. Files are read, never mapped, so one that shrinks gives an Error and no signal.
#pragma once

#include <memferry/c/file.h>

#include <exception>
#include <filesystem>
#include <functional>
#include <memferry/stream.hpp>
#include <vector>

namespace memferry {

struct FileOptions {
  /// Is called with the bytes done and their total, on the calling thread: at the start, about every 32 MiB, and at the
  /// end. If it returns false the call throws `cancelled`, and what it throws itself is passed on. It must leave the
  /// call's Buffers alone.
  std::function<bool(std::size_t done, std::size_t total)> progress{};
  bool direct_io = false;          ///< Bypass the page cache with O_DIRECT, where the file system allows it.
  Memory memory = Memory::device;  ///< Of the Tensors that a load allocates.
  Route route = Route::none;       ///< Forces `direct` or `staged`, or throws `unsupported`.
  /// Of the Tensors that a load allocates for float64, float32, float16 and bfloat16; one of those. Others keep theirs.
  std::optional<DType> dtype{};
  bool convert = false;        ///< A load converts to the type of a Tensor that it is given, as CopyOptions says.
  bool through_cache = false;  ///< A large read or write does not choose direct I/O by itself.
  /// write_file writes into the file as it is, from there on, and creates it if there is none.
  std::optional<std::size_t> offset{};
  bool durable = true;  ///< A write or a save waits for the disk.
  /// Unless it is zero, save_safetensors writes a model's folder, in shards of at most this many bytes of tensors.
  std::size_t max_shard_bytes = 0;
  /// The most that a save in the background copies into its snapshot; by default a quarter of the available memory.
  std::optional<std::size_t> snapshot_bytes{};
  bool wait_for_snapshot = true;  ///< If not, such a save returns at once: see Request::wait_for_snapshot.
};

/// The bytes at `offset` in a file, and the Buffer that they fill.
struct FileRange {
  template <Element T>
    requires(!std::is_const_v<T>)
  FileRange(std::size_t at, Buffer<T> destination)
      : offset(at), buffer(Buffer<std::byte>::from_c(destination.release_c())) {}

  std::size_t offset;
  Buffer<std::byte> buffer;
};

/// A Buffer of any element type, as the bytes that go into a file.
struct FilePart {
  template <Element T>
  FilePart(Buffer<T> source) : buffer(Buffer<const std::byte>::from_c(source.release_c())) {}

  Buffer<const std::byte> buffer;
};

namespace detail {

inline const char* to_c(const std::filesystem::path& path) {
  if (path.native().find('\0') == std::string::npos) return path.c_str();
  throw Error(ErrorCode::invalid_argument, "the path has a zero byte in it");
}

/// Without the progress function.
inline mfy_file_options to_c(const FileOptions& options) {
  auto c = sized<mfy_file_options>();
  c.route = static_cast<mfy_route>(options.route);
  c.memory = static_cast<mfy_memory>(options.memory);
  c.direct_io = options.direct_io;
  c.convert = options.convert;
  if (options.dtype) c.dtype = options.dtype->c_handle();
  c.through_cache = options.through_cache;
  c.in_place = options.offset.has_value();
  c.offset = options.offset.value_or(0);
  c.skip_sync = !options.durable;
  c.max_shard_bytes = options.max_shard_bytes;
  if (options.snapshot_bytes) c.snapshot_bytes = std::max<std::size_t>(*options.snapshot_bytes, 1);
  c.skip_snapshot_wait = !options.wait_for_snapshot;
  return c;
}

inline std::vector<mfy_file_range> to_c(const std::vector<FileRange>& ranges) {
  std::vector<mfy_file_range> list;
  list.reserve(ranges.size());
  for (const FileRange& range : ranges) list.push_back({range.offset, range.buffer.c_handle()});
  return list;
}

inline std::vector<mfy_buffer> to_c(const std::vector<FilePart>& parts) {
  std::vector<mfy_buffer> list;
  list.reserve(parts.size());
  for (const FilePart& part : parts) list.push_back(part.buffer.c_handle());
  return list;
}

/// For work in the background, which refuses a progress function.
inline mfy_file_options to_c_for_request(const FileOptions& options) {
  mfy_file_options c = to_c(options);
  if (options.progress) c.progress.report = [](void*, std::uint64_t, std::uint64_t) { return true; };
  return c;
}

/// Calls `start(const mfy_file_options*, mfy_request**)`.
template <class Start>
Request start_with(const FileOptions& options, Start&& start) {
  const mfy_file_options c = to_c_for_request(options);
  mfy_request* request = nullptr;
  check(start(&c, &request));
  return Request::from_c(request);
}

template <class Start, class List>
Request start_on_file(Start start, const Stream& stream, const std::filesystem::path& path, const List& list,
                      const FileOptions& options) {
  return start_with(options, [&](const mfy_file_options* c, mfy_request** request) {
    return start(stream.c_handle(), to_c(path), list.data(), list.size(), c, request);
  });
}

/// Calls `call(const mfy_file_options*, mfy_transfer*)`.
template <class Call>
Transfer with_file_options(const FileOptions& options, Call&& call) {
  struct Watcher {
    const FileOptions& options;
    std::exception_ptr thrown;
  } watcher{options, nullptr};
  const auto report = [](void* data, std::uint64_t done, std::uint64_t total) noexcept {
    Watcher& own = *static_cast<Watcher*>(data);
    try {
      return own.options.progress(done, total);
    } catch (...) {
      own.thrown = std::current_exception();
      return false;
    }
  };
  mfy_file_options c = to_c(options);
  if (options.progress) c.progress = {report, &watcher};
  mfy_transfer moved;
  const mfy_status status = call(&c, &moved);
  if (watcher.thrown) std::rethrow_exception(watcher.thrown);
  check(status);
  return from_c(moved);
}

}  // namespace detail

/// Reads in stream order, and returns when the file has been read. The Buffers must not overlap. Throws `not_found` if
/// there is no such file and `out_of_range` for a range past its end, before a byte is written. `io` and `cancelled`
/// may leave the Buffers partly written.
inline Transfer read_file(const Stream& stream, const std::filesystem::path& path, const std::vector<FileRange>& ranges,
                          const FileOptions& options = {}) {
  const std::vector<mfy_file_range> list = detail::to_c(ranges);
  return detail::with_file_options(options, [&](const mfy_file_options* c, mfy_transfer* moved) {
    return mfy_read_file(stream.c_handle(), detail::to_c(path), list.data(), list.size(), c, moved);
  });
}

/// Makes the Buffers, one after another, the whole contents of the file, and returns when that is on the disk. The file
/// is replaced atomically: a failure or a kill leaves the old one whole. With an `offset` it is written in place.
inline Transfer write_file(const Stream& stream, const std::filesystem::path& path, const std::vector<FilePart>& parts,
                           const FileOptions& options = {}) {
  const std::vector<mfy_buffer> list = detail::to_c(parts);
  return detail::with_file_options(options, [&](const mfy_file_options* c, mfy_transfer* moved) {
    return mfy_write_file(stream.c_handle(), detail::to_c(path), list.data(), list.size(), c, moved);
  });
}

/// The same two in the background. The file is opened and everything is checked in the call. The options may have no
/// `progress`: ask the Request. A write that is cancelled leaves the old file.
inline Request start_read_file(const Stream& stream, const std::filesystem::path& path,
                               const std::vector<FileRange>& ranges, const FileOptions& options = {}) {
  return detail::start_on_file(mfy_start_read_file, stream, path, detail::to_c(ranges), options);
}
inline Request start_write_file(const Stream& stream, const std::filesystem::path& path,
                                const std::vector<FilePart>& parts, const FileOptions& options = {}) {
  return detail::start_on_file(mfy_start_write_file, stream, path, detail::to_c(parts), options);
}

}  // namespace memferry
