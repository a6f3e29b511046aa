#include "capture.hpp"

#include "call.hpp"
#include "streams.hpp"

namespace cuda_double {
namespace {

bool is_mode(CUstreamCaptureMode mode) {
  return mode == CU_STREAM_CAPTURE_MODE_GLOBAL || mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL ||
         mode == CU_STREAM_CAPTURE_MODE_RELAXED;
}

bool restricts(const Capture& capture, const ThreadState& thread) {
  if (thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
  if (capture.thread == thread.id) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

void end_capture(const std::shared_ptr<Capture>& capture) {
  for (Stream* member : capture->members) {
    member->capture = nullptr;
    member->captured.clear();
  }
  capture->members.clear();
  driver().captures.erase(capture);
}

}  // namespace

void invalidate(Capture& capture, CUresult error) {
  capture.invalidated = true;
  throw Refusal{error};
}

void refuse_if_capturing(const Stream& stream) {
  if (stream.capture) invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void refuse_implicit_capture(const Stream& stream, Invalidate spoil) {
  if (&stream != stream.context->legacy.get()) return;
  bool refused = false;
  for (const auto& other : stream.context->streams) {
    if (!other->blocking || !other->capture) continue;
    refused = true;
    if (spoil == Invalidate::yes) other->capture->invalidated = true;
  }
  require(!refused, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

void refuse_if_unsafe() {
  bool refused = false;
  for (const auto& capture : driver().captures) {
    if (restricts(*capture, this_thread())) refused = capture->invalidated = true;
  }
  require(!refused, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void capture_node(Stream& stream) { stream.captured.insert(stream.capture->nodes++); }

void join_capture(const std::shared_ptr<Stream>& stream, const std::shared_ptr<Capture>& capture,
                  const std::set<std::size_t>& nodes) {
  require(driver().captures.contains(capture), CUDA_ERROR_CAPTURED_EVENT);
  require(!capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  if (stream == stream->context->legacy) invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (!stream->capture) {
    stream->capture = capture;
    capture->members.push_back(stream.get());
  } else if (stream->capture != capture) {
    stream->capture->invalidated = true;
    invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
  }
  stream->captured.insert(nodes.begin(), nodes.end());
}

void leave_capture(Stream& stream) {
  const std::shared_ptr<Capture> capture = std::move(stream.capture);
  if (!capture) return;
  std::erase(capture->members, &stream);
  if (capture->origin == &stream) end_capture(capture);
}

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return serve("cuStreamBeginCapture", [&] {
    const auto stream = stream_at(handle);
    require_success(stream->context->fault);
    require(is_mode(mode));
    require(stream != stream->context->legacy, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    require(!stream->capture, CUDA_ERROR_ILLEGAL_STATE);
    auto capture = std::make_shared<Capture>();
    capture->origin = stream.get();
    capture->mode = mode;
    capture->thread = this_thread().id;
    driver().captures.insert(capture);
    join_capture(stream, capture, {});
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return serve("cuStreamEndCapture", [&] {
    const auto stream = stream_at(handle);
    require(graph != nullptr);
    *graph = nullptr;
    const auto capture = stream->capture;
    require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    if (capture->origin != stream.get()) invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    require(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture->thread == this_thread().id,
            CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    const bool joined = stream->captured.size() == capture->nodes;
    end_capture(capture);
    require(!capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    require(joined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    *graph = driver().graphs.add(capture);
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return serve("cuStreamIsCapturing", [&] {
    const auto stream = stream_at(handle);
    require(status != nullptr);
    refuse_implicit_capture(*stream, Invalidate::no);
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (!stream->capture) return;
    *status = stream->capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return serve("cuThreadExchangeStreamCaptureMode", [&] {
    require(mode != nullptr && is_mode(*mode));
    std::swap(*mode, this_thread().capture_mode);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return serve("cuGraphDestroy", [&] {
    require(driver().graphs.find(graph) != nullptr);
    driver().graphs.remove(graph);
  });
}
