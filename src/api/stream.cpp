// The entry points of memferry/c/stream.h.
#include "api/boundary.hpp"
#include "api/host_status.hpp"
#include "device/host_function.hpp"
#include "device/observed.hpp"

using namespace mfy;

mfy_status mfy_stream_create(mfy_device* device, mfy_stream** stream) {
  return api_call([&] {
    mfy_stream*& result = required(stream, "the stream to fill in");
    result = to_c(Stream::create(from_c(device)));
  });
}

void mfy_stream_retain(mfy_stream* stream) { retain<Stream>(stream); }

void mfy_stream_release(mfy_stream* stream) { release<Stream>(stream); }

mfy_status mfy_stream_get_device(mfy_stream* stream, mfy_device** device) {
  return api_query(
      [&] { required(device, "the device to fill in") = reinterpret_cast<mfy_device*>(&from_c(stream).device()); });
}

mfy_status mfy_stream_sync(mfy_stream* stream) {
  return api_call([&] { from_c(stream).sync(); });
}

mfy_status mfy_stream_sync_for(mfy_stream* stream, uint64_t timeout_ns, bool* done) {
  return api_call([&] {
    bool& result = required(done, "the flag to fill in");
    result = from_c(stream).sync_for(timeout_from_c(timeout_ns));
  });
}

mfy_status mfy_stream_flush(mfy_stream* stream) {
  return api_call([&] { from_c(stream).timeline().flush(); });
}

mfy_status mfy_stream_wait(mfy_stream* stream, mfy_event* event) {
  return api_call([&] { from_c(stream).wait(from_c(event)); });
}

mfy_status mfy_stream_call(mfy_stream* stream, mfy_host_function function, mfy_owner owner) {
  return api_call([&] {
    Stream& target = from_c(stream);
    if (!function) refuse_null("the host function");
    const auto kept = Owner::from(from_c(owner));
    // It may write memory that a later upload reads.
    observed(target, {"host function", Operation::Kind::host_function, Timing::queued, {}}, [&] {
      run_host_function(target, {{nullptr, false, HostWrites::anywhere}}, kept,
                        [function, data = owner.data] { call_users_code("a host function", function, data); });
    });
    Owner::commit(kept);
  });
}

mfy_status mfy_stream_record(mfy_stream* stream, const mfy_event_options* options, mfy_event** event) {
  return api_call([&] {
    mfy_event*& result = required(event, "the event to fill in");
    result = reinterpret_cast<mfy_event*>(from_c(stream).record(read_struct(options).timed).leak());
  });
}

void mfy_event_retain(mfy_event* event) { retain<Event>(event); }

void mfy_event_release(mfy_event* event) { release<Event>(event); }

mfy_status mfy_event_ready(mfy_event* event, bool* ready) {
  return api_call([&] { required(ready, "the flag to fill in") = from_c(event).ready(); });
}

mfy_status mfy_event_wait(mfy_event* event) {
  return api_call([&] { from_c(event).wait(); });
}

mfy_status mfy_event_wait_for(mfy_event* event, uint64_t timeout_ns, bool* ready) {
  return api_call([&] {
    bool& result = required(ready, "the flag to fill in");
    result = from_c(event).wait_for(timeout_from_c(timeout_ns));
  });
}

mfy_status mfy_event_elapsed(mfy_event* start, mfy_event* end, int64_t* nanoseconds) {
  return api_call([&] {
    int64_t& result = required(nanoseconds, "the time to fill in");
    result = from_c(end).since(from_c(start)).count();
  });
}
