// What interop/opencl.hpp, cuda.hpp and hip.hpp share. Nothing here is for users.
#pragma once

#include <memferry/device.hpp>

namespace memferry::detail {

/// Calls a C function that gives one handle through its last parameter.
template <class Result, class Function, class... Arguments>
Result result_of(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

/// Calls a C function that ends in mfy_adopt_options and its result.
template <class Result, class Function, class... Arguments>
Result adopt(std::shared_ptr<const void> owner, bool read_only, Function function, Arguments... arguments) {
  auto options = sized<mfy_adopt_options>();
  options.read_only = read_only;
  Result result{};
  with_owner(std::move(owner), [&](mfy_owner c) {
    options.owner = c;
    return function(arguments..., &options, &result);
  });
  return result;
}

/// `count` elements, or with none as many as there are.
template <class T, class Function, class Handle>
Buffer<T> adopt_buffer(Function function, const Device& device, Handle memory, std::optional<std::size_t> count,
                       std::shared_ptr<const void> owner) {
  if (count == 0U) return {};
  if (count > SIZE_MAX / sizeof(T))
    throw Error(ErrorCode::out_of_range, "the count is more bytes than 64 bits can count");
  auto made = adopt<mfy_buffer>(std::move(owner), std::is_const_v<T>, function, device.c_handle(), memory,
                                count.value_or(0) * sizeof(T));
  made.size -= made.size % sizeof(T);
  return Buffer<T>::from_c(made);
}

}  // namespace memferry::detail
