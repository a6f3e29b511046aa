// From files into Buffers: straight in where the CPU reaches the memory, and through the staging ring elsewhere.
#pragma once

#include "transfer/file/file_call.hpp"
#include "transfer/file/read_spans.hpp"

namespace mfy {

/// Fails unless the stream can write the slice, which is not empty, by the route that the options ask for.
void check_destination(Stream& stream, Slice slice, Route forced);

// These take reads that have been checked. The call keeps the files and the gathers.

void read_regions(FileCall& call, std::span<const FileRead> reads, Gathers& gathers);
/// `strides` is the copy from the region's bytes to a tensor in `to`. With a conversion, its runs are the file's
/// elements.
void read_rearranged(FileCall& call, const FileRegion& from, const Slice& to, const Strides& strides,
                     std::optional<Conversion> conversion, Gathers& gathers);

struct FileRange {
  Size offset;
  Slice to;
};

/// Every check, then the reads.
Transfer read_file(Stream& stream, const std::string& path, std::span<const FileRange> ranges,
                   const FileOptions& options);
Ref<Request> start_read_file(Stream& stream, const std::string& path, std::span<const FileRange> ranges,
                             const FileOptions& options);

}  // namespace mfy
