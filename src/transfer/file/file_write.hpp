// From Buffers into a file: straight out where the CPU reaches the memory, and through the staging ring elsewhere.
#pragma once

#include "transfer/file/file_call.hpp"
#include "transfer/file/write_spans.hpp"

namespace mfy {

/// Fails unless the stream can read the slice by the route that the options ask for.
void check_source(Stream& stream, Slice slice, Route forced);

/// Memory that has been checked and is not empty, as the next bytes of a file.
struct FilePart {
  Slice from;
  std::optional<Strides> rearranged{};  // the copy to the file; none if the memory is the file's bytes as they are

  Size bytes() const { return rearranged ? rearranged->bytes() : from.size; }
};

/// One after another.
void write_parts(FileCall& call, std::span<const FilePart> parts, const Sink& sink);

/// Every check, then the file.
Transfer write_file(Stream& stream, const std::string& path, std::span<const Slice> slices, const FileOptions& options);
Ref<Request> start_write_file(Stream& stream, const std::string& path, std::span<const Slice> slices,
                              const FileOptions& options);

}  // namespace mfy
