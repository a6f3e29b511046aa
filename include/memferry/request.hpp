// A message or a reduction that is under way.
#pragma once

#include <memferry/c/message.h>

#include <memferry/detail/handle.hpp>
#include <memferry/transfer.hpp>

namespace memferry {

enum class Reduction : std::int32_t {
  sum = MFY_REDUCTION_SUM,
  product = MFY_REDUCTION_PRODUCT,
  minimum = MFY_REDUCTION_MINIMUM,
  maximum = MFY_REDUCTION_MAXIMUM,
};

/// In place of a rank, as at the edge of a domain: nothing is sent or received. On MPI, so is MPI_PROC_NULL.
inline constexpr int no_rank = MFY_NO_RANK;

struct MessageOptions {
  int tag = 0;  ///< 0 to 32767. An all-reduce has none.
  /// Forces `direct` or `staged` on this rank, or throws `unsupported`. `none` leaves the choice to memferry.
  Route route = Route::none;
};

/// Each call advances all the operations of its team, throws this one's failure, and can be repeated.
///
/// If it is dropped unfinished, the operation goes on and its failure is not reported. The last drop waits only if the
/// operation's Buffer is one whose own last drop would wait.
class Request : public detail::Handle<Request, mfy_request, mfy_request_retain, mfy_request_release> {
 public:
  Request() {}  // NOLINT(modernize-use-equals-default): not an aggregate, so that Request{} works

  /// Does not wait.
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
};

}  // namespace memferry
