// The way back across the C API: a status from the user's code becomes an exception.
#pragma once

#include "api/boundary.hpp"

namespace mfy {

template <class Function, class... Arguments>
void call_users_code(std::string_view what, Function function, Arguments... arguments) {
  if (*mfy_last_error() != '\0') mfy_fail(MFY_OK, "");  // an older message must not pass for this function's
  const UsersCode scope;
  const mfy_status status = function(arguments...);
  if (status == MFY_OK) return;
  const bool is_known = status > MFY_OK && status <= MFY_ERROR_CANCELLED;
  const std::string_view message = mfy_last_error();
  fail(is_known ? static_cast<Code>(status) : Code::misuse, what,
       " failed: ", message.empty() ? text("it returned ", status) : std::string(message));
}

}  // namespace mfy
