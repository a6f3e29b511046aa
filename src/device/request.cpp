#include "device/request.hpp"

#include <thread>

namespace mfy {

std::vector<Transfer> wait_all(std::span<Request* const> requests) {
  std::vector<Transfer> moved(requests.size());
  std::optional<Failure> first;
  // In turns, since another rank may need the messages of one team before it sends those of another.
  for (bool is_polling = true; is_polling; std::this_thread::yield()) {
    is_polling = false;
    for (Request* const request : requests) {
      ignore_errors([&] { is_polling = (request->needs_polling() && !request->finishes_by({})) || is_polling; });
    }
  }
  for (Size i = 0; i < requests.size(); ++i) {
    std::optional<Failure> failure = failure_of([&] { moved[i] = requests[i]->wait(); });
    if (!first) first = std::move(failure);
  }
  if (first) throw Failure(*first);
  return moved;
}

}  // namespace mfy
