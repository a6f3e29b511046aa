// The entry points of memferry/c/request.h.
#include "api/copy_boundary.hpp"
#include "transfer/copy.hpp"
#include "transfer/start_copy.hpp"

using namespace mfy;

namespace {

template <class From, class To>
mfy_status copy_later(mfy_stream* stream, From from, To to, const mfy_copy_options* options, mfy_request** request) {
  return api_call([&] {
    mfy_request*& result = required(request, "the request to fill in");
    Stream& on = from_c(stream);
    CheckedCopy<Whole> copy(endpoint_of(on, from), endpoint_of(on, to));
    const Route forced = from_c(options).forced;
    const bool has_bytes = check_copy(on, copy);
    const PairCopy only{copy, 0};
    result = to_c(start_copies(on, {&only, has_bytes ? 1U : 0U}, forced));
  });
}

}  // namespace

mfy_status mfy_start_upload(mfy_stream* stream, const void* source, uint64_t size, mfy_buffer destination,
                            const mfy_copy_options* options, mfy_request** request) {
  return copy_later(stream, HostMemory{source, size}, destination, options, request);
}

mfy_status mfy_start_download(mfy_stream* stream, mfy_buffer source, void* destination, uint64_t size,
                              const mfy_copy_options* options, mfy_request** request) {
  return copy_later(stream, source, HostMemory{destination, size}, options, request);
}

mfy_status mfy_start_copy(mfy_stream* stream, mfy_buffer source, mfy_buffer destination,
                          const mfy_copy_options* options, mfy_request** request) {
  return copy_later(stream, source, destination, options, request);
}

mfy_status mfy_request_ready(mfy_request* request, bool* ready) { return mfy_request_wait_for(request, 0, ready); }

mfy_status mfy_request_wait(mfy_request* request, mfy_transfer* transfer) {
  return api_call([&] { report(from_c(request).wait(), transfer); });
}

mfy_status mfy_request_wait_for(mfy_request* request, uint64_t timeout_ns, bool* ready) {
  return api_call([&] {
    bool& result = required(ready, "the answer to fill in");
    result = from_c(request).wait_until(deadline_after(timeout_from_c(timeout_ns)));
  });
}

mfy_status mfy_request_wait_for_snapshot(mfy_request* request) {
  return api_call([&] { from_c(request).wait_for_snapshot(); });
}

mfy_status mfy_request_wait_all(mfy_request* const* requests, uint64_t count, mfy_transfer* transfers) {
  return api_call([&] {
    std::vector<Request*> own;
    for (mfy_request* const request : list_of(requests, count, "the list of requests")) own.push_back(&from_c(request));
    const std::vector<Transfer> moved = wait_all(own);
    for (Size i = 0; transfers && i < count; ++i) report(moved[i], &transfers[i]);
  });
}

mfy_status mfy_request_cancel(mfy_request* request) {
  return api_query([&] { from_c(request).cancel(); });
}

mfy_status mfy_request_get_progress(mfy_request* request, uint64_t* done, uint64_t* total) {
  return api_query([&] {
    uint64_t& bytes_done = required(done, "the count to fill in");
    uint64_t& bytes_in_all = required(total, "the total to fill in");
    const Progress now = from_c(request).progress();
    bytes_done = now.done;
    bytes_in_all = now.total;
  });
}

mfy_status mfy_stream_wait_request(mfy_stream* stream, mfy_request* request) {
  return api_call([&] { from_c(request).order_before(from_c(stream)); });
}

void mfy_request_retain(mfy_request* request) { retain<Request>(request); }

void mfy_request_release(mfy_request* request) { release<Request>(request); }
