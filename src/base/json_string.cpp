#include "base/json_string.hpp"

#define JSON_NO_IO
#include <nlohmann/json.hpp>

#include "base/escape.hpp"
#include "base/failure.hpp"

namespace mfy {

std::string json_string(std::string_view text) {
  try {
    return nlohmann::json(text).dump();
  } catch (const nlohmann::json::type_error&) {
    fail(Code::invalid_argument, in_quotes(text), " is not UTF-8");
  }
}

std::string in_json_quotes(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

}  // namespace mfy
