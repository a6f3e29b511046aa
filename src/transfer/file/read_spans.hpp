// Reads of files as spans. The files outlive them.
#pragma once

#include "base/conversion.hpp"
#include "transfer/file/file_region.hpp"
#include "transfer/scheduler/span.hpp"

namespace mfy {

struct FileRead {
  FileRegion from;
  Slice to;  // not empty, and of the region's size
  /// It follows the read before it in one allocation, and the bytes between them are nobody's. So one copy takes both.
  bool follows_padding = false;
};

/// The list is not empty. With no stream the slices are read in place, or else the one of them that is `mapped`.
std::unique_ptr<SpanSource> read_spans(Stream* staged_for, std::span<const FileRead> reads, Gathers& gathers,
                                       std::byte* mapped = nullptr);

/// For a tensor whose layout is not its file's. `strides` is the copy to it from the file's bytes, which are dense.
std::unique_ptr<SpanSource> rearranged_read_spans(Stream& stream, const FileRegion& from, const Slice& to,
                                                  const Strides& strides, Gathers& gathers);
/// For one whose type is not. The runs are the file's elements.
std::unique_ptr<SpanSource> converted_read_spans(Stream& stream, const FileRegion& from, const Slice& to,
                                                 const Converted& shape, Gathers& gathers);

/// Reads `bytes` of two regions, moves nothing, and fails with `if_unequal` unless they are the same.
std::unique_ptr<SpanSource> compare_spans(std::array<FileRegion, 2> regions, Size bytes, Gathers& gathers,
                                          Failure if_unequal);

}  // namespace mfy
