// From Buffers into a file: straight out where the CPU reaches the memory, and through the staging ring elsewhere.
#pragma once

#include "transfer/file/file_call.hpp"
#include "transfer/file/file_spans.hpp"

namespace mfy {

/// Fails unless the stream can read the slice by the route that the options ask for.
void check_source(Stream& stream, Slice slice, Route forced);

/// These append what has been checked and is not empty, in stream order.
void write_slices(FileCall& call, std::span<const Slice> slices, OutputFile& file);
/// `strides` is the copy from a tensor in `from` to the file's bytes.
void write_rearranged(FileCall& call, const Slice& from, const Strides& strides, OutputFile& file);

/// Every check, then the file.
Transfer write_file(Stream& stream, const std::string& path, std::vector<Slice> slices, const FileOptions& options);
Ref<Request> start_write_file(Stream& stream, const std::string& path, std::vector<Slice> slices,
                              const FileOptions& options);

}  // namespace mfy
