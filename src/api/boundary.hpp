// The edge of the C API: exceptions become status codes, handles become objects, and sized structs are read and
// written.
#pragma once

#include <memferry/c/sim.h>
#include <memferry/memferry.h>

#include <cstring>

#include "base/call_scope.hpp"
#include "buffer/import.hpp"
#include "device/call_guard.hpp"
#include "device/deferred.hpp"
#include "device/request.hpp"

namespace mfy {

/// Makes the exception being handled this thread's last error.
mfy_status report_current_failure() noexcept;

/// For a call that neither waits nor needs a driver.
template <class Body>
mfy_status api_query(Body&& body) noexcept {
  try {
    body();
    return MFY_OK;
  } catch (...) {
    return report_current_failure();
  }
}

/// For any other call.
template <class Body>
mfy_status api_call(Body&& body) noexcept {
  return api_query([&] {
    check_outside_host_function();
    const CallScope scope;
    body();
  });
}

[[noreturn]] void refuse_null(const char* what);
[[noreturn]] void refuse_inherited();
[[noreturn]] void refuse_slice(mfy_buffer buffer);

template <class T>
T& required(T* pointer, const char* what) {
  if (!pointer) refuse_null(what);
  return *pointer;
}

template <class Item>
std::span<Item> list_of(Item* items, Size count, const char* what) {
  if (count != 0 && !items) refuse_null(what);
  return {items, count};
}

inline Device& device_of(Device& device) { return device; }
inline Device& device_of(Stream& stream) { return stream.device(); }
inline Device& device_of(Event& event) { return *event.device; }
inline Device& device_of(Request& request) { return request.device(); }
inline Device& device_of(Allocation& allocation) { return *allocation.device; }

template <class Object, class Handle>
Object& object_of(Handle* handle, const char* what) {
  Object& object = required(reinterpret_cast<Object*>(handle), what);
  if (device_of(object).is_inherited()) refuse_inherited();
  return object;
}

inline Device& from_c(mfy_device* device) { return object_of<Device>(device, "the device"); }
inline Stream& from_c(mfy_stream* stream) { return object_of<Stream>(stream, "the stream"); }
inline Event& from_c(mfy_event* event) { return object_of<Event>(event, "the event"); }
inline Request& from_c(mfy_request* request) { return object_of<Request>(request, "the request"); }

/// Also in a forked child.
inline Slice slice_of(mfy_buffer buffer) {
  auto* const allocation = reinterpret_cast<Allocation*>(buffer.allocation);
  if (!fits(buffer.offset, buffer.size, allocation ? allocation->size : 0)) refuse_slice(buffer);
  return {allocation, buffer.offset, buffer.size};
}

inline Slice from_c(mfy_buffer buffer) {
  const Slice slice = slice_of(buffer);
  if (slice.allocation && slice.allocation->device->is_inherited()) refuse_inherited();
  return slice;
}

inline OwnerCallback from_c(mfy_owner owner) { return {owner.release, owner.data}; }

/// Each of these hands its reference to the caller.
inline mfy_device* to_c(Ref<Device> device) { return reinterpret_cast<mfy_device*>(device.leak()); }
inline mfy_stream* to_c(Ref<Stream> stream) { return reinterpret_cast<mfy_stream*>(stream.leak()); }
template <std::derived_from<Request> Kind>
mfy_request* to_c(Ref<Kind> request) {
  return reinterpret_cast<mfy_request*>(static_cast<Request*>(request.leak()));
}
inline mfy_buffer to_c(BufferRef held) {
  return {reinterpret_cast<mfy_allocation*>(held.reference.leak()), held.slice.offset, held.slice.size};
}
inline mfy_buffer to_c(Ref<Allocation> whole) { return to_c(BufferRef(std::move(whole))); }

inline void report(const Transfer& moved, mfy_transfer* transfer) {
  if (transfer) *transfer = {static_cast<mfy_route>(moved.route), moved.reason, moved.bytes};
}

template <class Object, class Handle>
void retain(Handle* handle) noexcept {
  auto* const object = reinterpret_cast<Object*>(handle);
  if (object && !device_of(*object).is_inherited()) object->retain();
}

/// Calls `end(object)`, or leaves that to a later call if this thread must keep away from drivers.
inline void end_when_safe(void (*end)(void*), void* object) noexcept {
  if (may_release()) return end(object);
  postpone(end, object);
}

template <class Object, class Handle>
void release(Handle* handle) noexcept {
  auto* const object = reinterpret_cast<Object*>(handle);
  if (!object || device_of(*object).is_inherited()) return;
  end_when_safe([](void* given) { static_cast<Object*>(given)->release(); }, object);
}

/// `value` as one of the enumerators from `first` to `last`.
template <class Enum>
Enum enum_from_c(std::int32_t value, Enum first, Enum last, const char* type) {
  if (value < static_cast<std::int32_t>(first) || value > static_cast<std::int32_t>(last)) {
    fail(Code::invalid_argument, value, " is not a value of ", type);
  }
  return static_cast<Enum>(value);
}

inline Api api_from_c(mfy_backend backend) {
  if (!find_backend(backend)) fail(Code::invalid_argument, backend, " is not a value of mfy_backend");
  return static_cast<Api>(backend);
}

ImportOptions from_c(const mfy_import_options* options);

inline std::chrono::nanoseconds timeout_from_c(uint64_t nanoseconds) {
  return std::chrono::nanoseconds(std::min<uint64_t>(nanoseconds, INT64_MAX));
}

/// The size of a struct in the first release that had it. A caller who leaves struct_size at zero may have no more.
/// Every struct that grows needs an entry, which tests/abi/old/structs.c checks.
template <class Struct>
inline constexpr Size first_size_of = sizeof(Struct);
template <>
inline constexpr Size first_size_of<mfy_sim_options> = offsetof(mfy_sim_options, link_bytes_per_second);
template <>
inline constexpr Size first_size_of<mfy_file_options> = offsetof(mfy_file_options, offset);
template <>
inline constexpr Size first_size_of<mfy_tensor_file_info> = offsetof(mfy_tensor_file_info, stamp);
template <>
inline constexpr Size first_size_of<mfy_entry> = offsetof(mfy_entry, stored_type);

void read_sized(const void* given, void* known, Size known_size, Size first_size);
void check_output(const void* output);

/// The caller's struct as this release knows it. What it lacks is zero.
template <class Struct>
Struct read_struct(const Struct* given) {
  Struct known{};
  if (given && given->struct_size == sizeof known) return *given;
  if (given) read_sized(given, &known, sizeof known, first_size_of<Struct>);
  return known;
}

/// Writes as much of `value` as the caller's struct has room for.
template <class Struct>
void write_struct(Struct* output, Struct value) {
  if (output && output->struct_size == sizeof value) [[likely]] {
    value.struct_size = sizeof value;
    *output = value;
    return;
  }
  check_output(&required(output, "the struct to fill in"));
  value.struct_size = output->struct_size;
  std::memcpy(output, &value, std::min<Size>(value.struct_size, sizeof value));
}

/// The same where speed matters: copying a struct that was just written in parts stalls the CPU.
template <class Struct, class Fill>
void fill_struct(Struct* output, Fill&& fill) {
  if (output && output->struct_size == sizeof *output) [[likely]] {
    return fill(*output);
  }
  Struct value{};
  fill(value);
  write_struct(output, value);
}

/// Cuts the text to fit.
template <std::size_t size>
void write_text(char (&field)[size], std::string_view value) {
  field[value.copy(field, size - 1)] = '\0';
}

}  // namespace mfy
