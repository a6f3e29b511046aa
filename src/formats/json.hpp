// JSON as a series of values, so that a header of any size is read without building a tree.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/checked.hpp"

namespace mfy {

inline constexpr Size deepest_json = 64;

struct JsonValue {
  enum class Kind { object, array, string, count, null, other };  // a count is a whole number that fits a Size

  Kind kind = Kind::other;
  std::string_view text{};
  Size count = 0;
};

/// The key of a value in each container around it, outermost first. In an array it is empty.
using JsonPath = std::span<const std::string>;

/// A string of a JSON text as it is written there, without its quotes.
struct JsonString {
  std::string_view written;
  Size depth = 0;  // the containers around it
  bool is_key = false;

  /// Whether it stands for that text, which is ASCII, with whatever escapes.
  bool spells(std::string_view plain) const;
};

/// Visits each string, several times as fast as walk_json and with no memory, so that limits can be checked first. It
/// passes over what is malformed, and fails with bad_format only for a key, or a stretch with no string, that is past
/// its limit.
void skim_json(std::string_view json, const char* what, const std::function<void(const JsonString&)>& visit);

/// Visits each value in order, a container before what it holds. Fails with bad_format, and names `what` it was.
void walk_json(std::string_view json, const char* what, const std::function<void(JsonPath, const JsonValue&)>& visit);

}  // namespace mfy
