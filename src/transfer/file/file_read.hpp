// From files into Buffers: straight in where the CPU reaches the memory, and through the staging ring elsewhere.
#pragma once

#include "transfer/file/file_job.hpp"
#include "transfer/file/file_region.hpp"

namespace mfy {

struct FileRead {
  FileRegion from;
  Slice to;  // not empty, and of the region's size
  /// It follows the read before it in one allocation, and the bytes between them are nobody's. So one copy takes both.
  bool follows_padding = false;
};

/// Fails unless the stream can write the slice, which is not empty, by the route that the options ask for.
void check_destination(Stream& stream, Slice slice, Route forced);
/// Fails if two of the slices, which are not empty, share a byte.
void check_apart(std::span<const Slice> slices);

/// Runs reads that have been checked, in stream order. Returns when the files have been read.
void read_regions(Stream& stream, std::span<const FileRead> reads, FileJob& job);

struct FileRange {
  Size offset;
  Slice to;
};

/// Every check, then the reads.
Transfer read_file(Stream& stream, std::string path, std::span<const FileRange> ranges, const FileOptions& options);

}  // namespace mfy
