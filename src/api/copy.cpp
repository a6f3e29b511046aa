// The entry points of memferry/c/copy.h and memferry/c/map.h.
#include "transfer/copy.hpp"

#include "api/copy_boundary.hpp"
#include "transfer/fill.hpp"
#include "transfer/mapping.hpp"

using namespace mfy;

namespace {

static_assert(static_cast<int>(Route::staged) == MFY_ROUTE_STAGED &&
              static_cast<int>(Route::packed) == MFY_ROUTE_PACKED && static_cast<int>(MapMode::read) == MFY_MAP_READ &&
              static_cast<int>(MapMode::overwrite) == MFY_MAP_OVERWRITE);

/// The sides come by reference: a vector copy of members that the caller has just stored one by one would stall.
template <class From, class To>
mfy_status copy_now(mfy_stream* stream, const From& from, const To& to, const mfy_copy_options* options,
                    mfy_transfer* transfer) {
  return api_call([&] {
    Stream& on = from_c(stream);
    const auto given = from_c(from);
    const auto taken = from_c(to);
    report(copy(on, given, taken, from_c(options)), transfer);
  });
}

void end_mapping(void* mapping) { std::unique_ptr<Mapping>(static_cast<Mapping*>(mapping))->unmap(); }

}  // namespace

mfy_status mfy_upload(mfy_stream* stream, const void* source, uint64_t size, mfy_buffer destination,
                      const mfy_copy_options* options, mfy_transfer* transfer) {
  return copy_now(stream, HostMemory{source, size}, destination, options, transfer);
}

mfy_status mfy_download(mfy_stream* stream, mfy_buffer source, void* destination, uint64_t size,
                        const mfy_copy_options* options, mfy_transfer* transfer) {
  return copy_now(stream, source, HostMemory{destination, size}, options, transfer);
}

mfy_status mfy_copy(mfy_stream* stream, mfy_buffer source, mfy_buffer destination, const mfy_copy_options* options,
                    mfy_transfer* transfer) {
  return copy_now(stream, source, destination, options, transfer);
}

mfy_status mfy_fill(mfy_stream* stream, mfy_buffer destination, const void* element, uint64_t element_size) {
  return api_call(
      [&] { fill(from_c(stream), from_c(destination), {host_range(element, element_size).data(), element_size}); });
}

const char* mfy_route_name(mfy_route route) {
  return route >= MFY_ROUTE_NONE && route <= MFY_ROUTE_PACKED ? name_of(static_cast<Route>(route)) : "unknown";
}

mfy_status mfy_map(mfy_stream* stream, mfy_buffer buffer, mfy_map_mode mode, mfy_mapping** mapping, void** data) {
  return api_call([&] {
    mfy_mapping*& result = required(mapping, "the mapping to fill in");
    void*& address = required(data, "the address to fill in");
    auto* const made = new Mapping(from_c(stream), from_c(buffer),
                                   enum_from_c(mode, MapMode::read_write, MapMode::overwrite, "mfy_map_mode"));
    address = made->data();
    result = reinterpret_cast<mfy_mapping*>(made);
  });
}

mfy_status mfy_unmap(mfy_mapping* mapping) {
  auto* const ended = reinterpret_cast<Mapping*>(mapping);
  if (!ended || ended->device().is_inherited()) return MFY_OK;
  if (may_release()) return api_query([&] { end_mapping(ended); });
  postpone([](void* given) { ignore_errors([=] { end_mapping(given); }); }, ended);
  return MFY_OK;
}
