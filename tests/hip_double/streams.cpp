// Streams, events and capture.
#include "cuda_double/streams.hpp"

#include "cuda_double/capture.hpp"
#include "cuda_double/scheduler.hpp"
#include "frame.hpp"

namespace hip_double {
namespace {

struct EventNotes {
  bool releases_to_system = false;
  std::shared_ptr<Stream> recorded_on;  // outside a capture
};

/// The core's mutex guards it. It must outlive static destructors.
std::map<hipEvent_t, EventNotes>& event_notes() {
  static auto* const notes = new std::map<hipEvent_t, EventNotes>;
  return *notes;
}

CUevent core_event(hipEvent_t event) { return reinterpret_cast<CUevent>(event); }

enum class Observer { host, device };

/// Runs `use` unless the stream that recorded the event has begun a capture since.
template <class Use>
hipError_t observe(hipEvent_t event, Observer observer, Use use) {
  return serve_hip([&] {
    std::unique_lock lock(driver().mutex);
    const EventNotes& notes = event_notes()[event];
    if (observer == Observer::host && !notes.releases_to_system) {
      violation("the host observed an event that does not make the device's writes visible to it");
    }
    const auto& stream = notes.recorded_on;
    if (stream && stream->destroyed) violation("an event was used after the stream that recorded it was destroyed");
    if (stream && stream->capture) {
      stream->capture->invalidated = true;
      return CUDA_ERROR_CAPTURED_EVENT;
    }
    lock.unlock();
    return use(core_event(event));
  });
}

}  // namespace

CUstream native(hipStream_t stream) {
  if (stream == hipStreamLegacy && version() < 60'200'000) misuse("hipStreamLegacy crashes this version");
  return reinterpret_cast<CUstream>(stream);
}

}  // namespace hip_double

using namespace hip_double;

hipError_t hipStreamDestroy(hipStream_t stream) {
  return serve_hip([&] {
    CUstream handle = native(stream);
    if (const std::lock_guard lock(driver().mutex); const auto found = driver().streams.find(handle))
      wait_for({end_of(found)});
    return cuStreamDestroy(handle);
  });
}

hipError_t hipStreamGetDevice(hipStream_t stream, hipDevice_t* device) {
  CUstream handle = native(stream);
  return serve_hip([&] { return serve("cuStreamGetCtx", [&] { *device = stream_at(handle)->context->device; }); });
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  return serve_hip([&] {
    const CUresult result =
        cuEventCreate(reinterpret_cast<CUevent*>(event), flags & ~unsigned{hipEventReleaseToSystem});
    const std::lock_guard lock(driver().mutex);
    if (result == CUDA_SUCCESS) event_notes()[*event] = {(flags & hipEventReleaseToSystem) != 0, {}};
    return result;
  });
}

hipError_t hipEventDestroy(hipEvent_t event) {
  std::unique_lock lock(driver().mutex);
  event_notes().erase(event);
  lock.unlock();
  return serve_hip([&] { return cuEventDestroy(core_event(event)); });
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return serve_hip([&] {
    CUstream handle = native(stream);
    const CUresult result = cuEventRecord(core_event(event), handle);
    const std::lock_guard lock(driver().mutex);
    const auto found = driver().streams.find(handle);
    if (result == CUDA_SUCCESS) event_notes()[event].recorded_on = found && !found->capture ? found : nullptr;
    return result;
  });
}

hipError_t hipEventQuery(hipEvent_t event) { return observe(event, Observer::host, cuEventQuery); }

hipError_t hipEventSynchronize(hipEvent_t event) {
  misuse("hipEventSynchronize blocks every other thread that asks about the event");
  return observe(event, Observer::host, cuEventSynchronize);
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
  return observe(event, Observer::device,
                 [&](CUevent awaited) { return cuStreamWaitEvent(native(stream), awaited, flags); });
}

hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t end) {
  return serve_hip([&] { return cuEventElapsedTime(milliseconds, core_event(start), core_event(end)); });
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  return serve_hip([&] { return cuStreamCreate(reinterpret_cast<CUstream*>(stream), flags); });
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  return serve_hip([&] {
    std::unique_lock lock(driver().mutex);
    if (version() < 60'100'000 && !driver().captures.empty()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    lock.unlock();
    return cuStreamSynchronize(native(stream));
  });
}

hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t callback, void* user, unsigned flags) {
  return serve_hip([&] {
    // NOLINTNEXTLINE(bugprone-casting-through-void): the two types differ only in what they call a stream and a code
    return cuStreamAddCallback(native(stream), reinterpret_cast<CUstreamCallback>(reinterpret_cast<void*>(callback)),
                               user, flags);
  });
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
  return serve_hip(
      [&] { return cuStreamIsCapturing(native(stream), reinterpret_cast<CUstreamCaptureStatus*>(status)); });
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  return serve_hip([&] { return cuThreadExchangeStreamCaptureMode(reinterpret_cast<CUstreamCaptureMode*>(mode)); });
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  return serve_hip([&] { return cuStreamBeginCapture(native(stream), static_cast<CUstreamCaptureMode>(mode)); });
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  return serve_hip([&] { return cuStreamEndCapture(native(stream), reinterpret_cast<CUgraph*>(graph)); });
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
  return serve_hip([&] { return cuGraphDestroy(reinterpret_cast<CUgraph>(graph)); });
}
