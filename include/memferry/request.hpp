// Work in the background: a copy, a read or a write of a file, or a message.
#pragma once

#include <memferry/c/request.h>

#include <memferry/detail/handle.hpp>
#include <memferry/transfer.hpp>
#include <span>
#include <vector>

namespace memferry {

/// In bytes.
struct Progress {
  std::size_t done = 0;
  std::size_t total = 0;
};

/// The work begins after what is queued so far on its stream. Later work does not wait for it, and its memory must be
/// left alone until it has finished. A transfer advances by itself; a message only inside calls on its team or its
/// Requests. It keeps its Buffers alive. If it fails, its stream stays usable.
///
/// If it is dropped unfinished, the work goes on. The last drop waits for it if it uses memory with no owner: a host
/// range, or a Buffer of yours that was given none. A transfer passes to its stream, whose next `sync` waits for it and
/// throws its failure, and whose last drop waits too. The failure of a message is not reported, and a message waits
/// only for a Buffer whose own last drop would.
class Request : public detail::Handle<Request, mfy_request, mfy_request_retain, mfy_request_release> {
 public:
  Request() {}  // NOLINT(modernize-use-equals-default): not an aggregate, so that Request{} works

  /// Does not wait. This and the two waits throw its failure, and can be repeated.
  [[nodiscard]] bool ready() const {
    bool done = false;
    detail::check(mfy_request_ready(c_handle(), &done));
    return done;
  }

  Transfer wait() const {
    mfy_transfer moved;
    detail::check(mfy_request_wait(c_handle(), &moved));
    return detail::from_c(moved);
  }

  /// Returns whether it has finished in time.
  template <class Rep, class Period>
  [[nodiscard]] bool wait_for(std::chrono::duration<Rep, Period> timeout) const {
    bool done = false;
    detail::check(mfy_request_wait_for(c_handle(), detail::nanoseconds_in(timeout), &done));
    return done;
  }

  /// Waits until its memory may be changed: for a save, until it has read its Tensors, and for any other to its end.
  void wait_for_snapshot() const { detail::check(mfy_request_wait_for_snapshot(c_handle())); }

  /// Asks a transfer to stop, and does not wait for that. It then fails with `cancelled` and may have written a part of
  /// its destination, unless it was as good as done. An unfinished message throws `unsupported`.
  void cancel() const { detail::check(mfy_request_cancel(c_handle())); }

  /// Never waits.
  [[nodiscard]] Progress progress() const {
    std::uint64_t done = 0;
    std::uint64_t total = 0;
    detail::check(mfy_request_get_progress(c_handle(), &done, &total));
    return {done, total};
  }
};

/// Waits for all of them, whatever fails, and then throws the first failure.
inline std::vector<Transfer> wait_all(std::span<const Request> requests) {
  std::vector<mfy_request*> handles;
  handles.reserve(requests.size());
  for (const Request& request : requests) handles.push_back(request.c_handle());
  std::vector<mfy_transfer> moved(requests.size());
  std::vector<Transfer> all(requests.size());
  detail::check(mfy_request_wait_all(handles.data(), handles.size(), moved.data()));
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = detail::from_c(moved[i]);
  return all;
}
inline std::vector<Transfer> wait_all(std::initializer_list<Request> requests) {
  return wait_all(std::span(requests.begin(), requests.size()));
}

}  // namespace memferry
