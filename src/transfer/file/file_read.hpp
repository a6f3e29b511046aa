// From files into Buffers: straight in where the CPU reaches the memory, and through the staging ring elsewhere.
#pragma once

#include "transfer/file/file_call.hpp"
#include "transfer/file/read_spans.hpp"

namespace mfy {

/// Into a tensor whose layout or type is not the file's.
struct RearrangedRead {
  FileRegion from;
  Slice to;
  Strides strides;  // from the region's bytes to the tensor in `to`; with a conversion, in the file's elements
  std::optional<Conversion> conversion;
};

/// Fails unless the stream can write the slice, which is not empty, by the route that the options ask for.
void check_destination(Stream& stream, Slice slice, Route forced);

// These take reads that have been checked. The call keeps the files and the gathers.

void read_regions(FileCall& call, std::span<const FileRead> reads, Gathers& gathers);
void read_rearranged(FileCall& call, std::span<const RearrangedRead> reads, Gathers& gathers);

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
