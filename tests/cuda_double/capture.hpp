// What stream capture forbids. Captured work is counted and dropped: graphs cannot be launched.
#pragma once

#include "state.hpp"

namespace cuda_double {

struct Capture {
  const Stream* origin = nullptr;
  std::vector<Stream*> members;  // each leaves before it is destroyed
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::uint64_t thread = 0;
  std::size_t nodes = 0;
  bool invalidated = false;
};

enum class Invalidate { no, yes };

/// Spoils the capture and refuses the current call with `error`.
[[noreturn]] void invalidate(Capture& capture, CUresult error);

void refuse_if_capturing(const Stream& stream);
/// Refuses the legacy stream while a blocking stream of its context captures.
void refuse_implicit_capture(const Stream& stream, Invalidate spoil);
/// For calls that a capture cannot record: refuses if the thread's mode makes it subject to a capture in progress.
void refuse_if_unsafe();

void capture_node(Stream& stream);
/// Makes the stream wait for the given nodes of a capture, which draws it into that capture.
void join_capture(const std::shared_ptr<Stream>& stream, const std::shared_ptr<Capture>& capture,
                  const std::set<std::size_t>& nodes);
/// For a stream that is being destroyed.
void leave_capture(Stream& stream);

}  // namespace cuda_double
