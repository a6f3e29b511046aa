// Writes of files as spans.
#pragma once

#include "base/os/file_writer.hpp"
#include "transfer/endpoint.hpp"
#include "transfer/scheduler/span.hpp"

namespace mfy {

/// Where a write puts its bytes: a file, or the snapshot of one. What it points to outlives the spans.
struct Sink {
  std::string_view path;
  std::function<void(Size offset, ByteParts parts)> write;  // from any number of threads
  Size offset = 0;                                          // of the first byte
  bool is_sequential = false;                               // it takes one write after another, in order
  Workers workers = Workers::io;

  static Sink of(const FileWriter& file, bool is_sequential = false);
  /// `whole` is the size of the memory.
  static Sink of(std::string_view path, std::byte* memory, Size whole);
  Sink after(Size bytes) const { return {path, write, offset + bytes, is_sequential, workers}; }
};

/// The sources follow each other in the sink. There is at least one, and none is empty.
std::unique_ptr<SpanSource> write_spans(Stream* staged_for, std::vector<Endpoint> sources, Sink sink);

/// For a tensor whose layout is not its file's. `strides` is the copy from it to the file's bytes, which are dense.
std::unique_ptr<SpanSource> rearranged_write_spans(Stream& stream, const Slice& from, const Strides& strides,
                                                   Sink sink);

}  // namespace mfy
