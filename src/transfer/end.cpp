#include "transfer/end.hpp"

#include "base/cpu/cpu_copy.hpp"

namespace mfy {

void enqueue_copy(Queue& queue, const End& from, const End& to, Size bytes) {
  if (from.place.storage || to.place.storage)
    return queue.copy_between({from.place, from.host}, {to.place, to.host}, bytes);
  queue.call([target = to.host, origin = from.host, bytes] { cpu_copy(target, origin, bytes); });
}

}  // namespace mfy
