// From Buffers into a file: straight out where the CPU reaches the memory, and through the staging ring elsewhere.
#pragma once

#include "base/os/output_file.hpp"
#include "transfer/file/file_job.hpp"

namespace mfy {

/// Fails unless the stream can read the slice by the route that the options ask for.
void check_source(Stream& stream, Slice slice, Route forced);

/// Appends slices that have been checked and are not empty, in stream order.
void write_slices(Stream& stream, std::span<const Slice> slices, OutputFile& file, FileJob& job);

/// Every check, then the file.
Transfer write_file(Stream& stream, const std::string& path, std::vector<Slice> slices, const FileOptions& options);

}  // namespace mfy
