#include "backend/gpu/gpu_boxes.hpp"

#include "backend/gpu/gpu_memory.hpp"

namespace mfy::gpu {
namespace {

// Driver 580 has been reported to crash on a batch of 50,000 entries, and to hang on many batches in a row. So a longer
// list than this is not split, but left to plain copies.
constexpr Size longest_batch = 16 * kib;

Address address_of_end(CopyEnd end) { return end.place.storage ? address_at(end.place) : address_of(end.host); }

bool crosses_devices(CopyEnd from, CopyEnd to) {
  return from.place.storage && to.place.storage && context_of(from.place).get() != context_of(to.place).get();
}

/// The driver refuses a pitch that is too large, some pitches within a device, and a host range that crosses the edge
/// of a registration.
template <class Call, class... Arguments>
bool is_accepted(const Call& call, Arguments... arguments) {
  const Result result = call.attempt(arguments...);
  if (result == Result::invalid_value || result == Result::not_supported) return false;
  call.check(result);
  return true;
}

template <class Copy>
bool enqueue_rows(const Function<const Copy*, StreamHandle>& call, StreamHandle stream, CopyEnd from, CopyEnd to,
                  const Box& box) {
  Copy copy;
  const auto describe_side = [&](typename Copy::Side& side, CopyEnd end, Role role) {
    side.type = end.place.storage ? MemoryType::device : MemoryType::host;
    side.host = end.host;
    side.address = address_of_end(end);
    side.pitch = box.row_pitch[role];
    if constexpr (requires { side.rows; }) side.rows = box.slice_pitch[role] / box.row_pitch[role];
  };
  describe_side(copy.from, from, source);
  describe_side(copy.to, to, destination);
  copy.width = box.width;
  copy.height = box.height;
  if constexpr (requires { copy.depth; }) copy.depth = box.depth;
  return is_accepted(call, &copy, stream);
}

}  // namespace

bool enqueue_box(const Vendor& api, StreamHandle stream, CopyEnd from, CopyEnd to, const Box& box) {
  if (box.height == 1 || crosses_devices(from, to)) return false;
  if (box.depth == 1) return enqueue_rows(api.Memcpy2DAsync, stream, from, to, box);
  return api.Memcpy3DAsync ? enqueue_rows(api.Memcpy3DAsync, stream, from, to, box)
                           : enqueue_rows(api.DrvMemcpy3DAsync, stream, from, to, box);
}

bool enqueue_batch(const Context& context, StreamHandle stream, CopyEnd from, CopyEnd to, const Pieces& pieces) {
  const Vendor& api = context.api();
  if ((!api.MemcpyBatchAsync_12080 && !api.MemcpyBatchAsync_13000) || address_of(stream) <= legacy_stream ||
      pieces.size() > longest_batch || crosses_devices(from, to)) {
    return false;
  }
  if ((!from.place.storage || !to.place.storage) && !context.can().batches_host_memory) return false;
  const Size count = pieces.size();
  std::vector<Address> targets(count);
  std::vector<Address> origins(count);
  std::vector<std::size_t> sizes(count);
  for (Size i = 0; i < count; ++i) {
    targets[i] = address_of_end(to) + pieces[i].offset[destination];
    origins[i] = address_of_end(from) + pieces[i].offset[source];
    sizes[i] = pieces[i].bytes;
  }
  BatchAttributes attributes;
  std::size_t first = 0;
  std::size_t failed = 0;
  const auto enqueue = [&](const auto& call, auto... output) {
    return is_accepted(call, targets.data(), origins.data(), sizes.data(), count, &attributes, &first, Size{1},
                       output..., stream);
  };
  return api.MemcpyBatchAsync_13000 ? enqueue(api.MemcpyBatchAsync_13000)
                                    : enqueue(api.MemcpyBatchAsync_12080, &failed);
}

}  // namespace mfy::gpu
