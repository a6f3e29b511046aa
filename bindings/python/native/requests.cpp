// Requests.
#include "package.hpp"
#include "parts.hpp"

namespace binding {
namespace {

nb::object request_progress(const Request& request) {
  std::uint64_t done = 0;
  std::uint64_t total = 0;
  check(mfy_request_get_progress(request.get(), &done, &total));
  return nb::make_tuple(done, total);
}

}  // namespace

void bind_requests(nb::module_& module) {
  static_cast<void>(nb::class_<Request>(module, "Request"));
  module.def("request_wait_for", [](const Request& request, std::uint64_t nanoseconds) {
    return result_of<bool>(mfy_request_wait_for, request.get(), nanoseconds);
  });
  module.def("request_wait", [](const Request& request) {
    return transfer_object(result_of<mfy_transfer>(mfy_request_wait, request.get()));
  });
  module.def("request_wait_for_snapshot",
             [](const Request& request) { call(mfy_request_wait_for_snapshot, request.get()); });
  module.def("request_cancel", [](const Request& request) { call(mfy_request_cancel, request.get()); });
  module.def("request_progress", request_progress);
  module.def("stream_wait_request", [](const Stream& stream, const Request& request) {
    call(mfy_stream_wait_request, stream.get(), request.get());
  });
}

}  // namespace binding
