#include "transfer/end.hpp"

#include "base/cpu_copy.hpp"

namespace mfy {

void enqueue_copy(Queue& queue, const End& from, const End& to, Size bytes) {
  if (from.place.storage && to.place.storage) return queue.copy(from.place, to.place, bytes);
  if (to.place.storage) return queue.write(from.host, to.place, bytes);
  if (from.place.storage) return queue.read(from.place, to.host, bytes);
  queue.call([target = to.host, source = from.host, bytes] { cpu_copy(target, source, bytes); });
}

}  // namespace mfy
