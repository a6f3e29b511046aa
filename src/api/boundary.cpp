#include "api/boundary.hpp"

namespace mfy {
namespace {

// No struct of the API will come near this, so a larger struct_size was never set.
constexpr Size largest_struct = 64 * kib;

Size size_of(const void* sized) {
  Size size = 0;
  std::memcpy(&size, sized, sizeof size);
  return size;
}

bool is_zero(const void* data, Size from, Size to) {
  const auto* const bytes = static_cast<const std::byte*>(data);
  return std::all_of(bytes + from, bytes + to, [](std::byte value) { return value == std::byte{0}; });
}

void check_size(Size size) {
  if (size < sizeof size || size > largest_struct) {
    fail(Code::invalid_argument, "a struct has struct_size ", size, "; set it to the struct's sizeof");
  }
}

}  // namespace

void refuse_null(const char* what) { fail(Code::invalid_argument, what, " is null"); }

void refuse_inherited() {
  fail(Code::forked, "this handle was inherited across a fork, and only the parent may use it; fork earlier, or exec");
}

void refuse_slice(mfy_buffer buffer) {
  const auto* const allocation = reinterpret_cast<const Allocation*>(buffer.allocation);
  if (!allocation) {
    fail(Code::out_of_range, "a buffer of ", Bytes{buffer.size}, " has no allocation, as when its array was unmapped");
  }
  fail(Code::out_of_range, "a buffer of ", Bytes{buffer.size}, " at offset ", buffer.offset,
       " reaches outside its allocation of ", Bytes{allocation->size});
}

ImportOptions from_c(const mfy_import_options* options) {
  const mfy_import_options given = read_struct(options);
  return {enum_from_c(given.sharing, Sharing::require, Sharing::never, "mfy_sharing"),
          enum_from_c(given.pin_home, PinHome::automatic, PinHome::require, "mfy_pin_home"),
          given.read_only,
          given.skip_upload,
          given.assume_shared,
          from_c(given.owner)};
}

void read_sized(const void* given, void* known, Size known_size, Size first_size) {
  const Size size = size_of(given);
  // `= {0}` asks for all defaults.
  if (size == 0 && is_zero(given, 0, first_size)) return;
  check_size(size);
  if (size > known_size && !is_zero(given, known_size, size)) {
    fail(Code::unsupported, "a struct of ", Bytes{size}, " sets options that memferry ", mfy_version(),
         " does not have");
  }
  std::memcpy(known, given, std::min(size, known_size));
}

void check_output(const void* output) { check_size(size_of(output)); }

}  // namespace mfy
