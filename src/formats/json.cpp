#include "formats/json.hpp"

#define JSON_NO_IO
#include <nlohmann/json.hpp>

#include "base/escape.hpp"
#include "base/failure.hpp"
#include "formats/limits.hpp"

namespace mfy {
namespace {

using Kind = JsonValue::Kind;

[[noreturn]] void refuse_syntax(const char* what, Size position) {
  fail(Code::bad_format, what, " is not valid JSON in UTF-8, at its byte ", position);
}

std::string_view without_padding(std::string_view json) {
  const auto is_blank = [](char byte) { return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t'; };
  while (!json.empty() && is_blank(json.back())) json.remove_suffix(1);
  return json;
}

/// nlohmann's SAX interface.
class Walker {
 public:
  Walker(const char* what, const std::function<void(JsonPath, const JsonValue&)>& visit) : what_(what), visit_(visit) {}

  bool null() { return give({Kind::null}); }
  bool boolean(bool) { return give({}); }
  bool number_integer(std::int64_t) { return give({}); }  // only negative ones come here
  bool number_unsigned(std::uint64_t count) { return give({Kind::count, {}, count}); }
  bool number_float(double, const std::string&) { return give({}); }
  bool string(std::string& text) { return give({Kind::string, text}); }
  bool binary(nlohmann::json::binary_t&) { return give({}); }
  bool start_object(std::size_t) { return enter(Kind::object); }
  bool start_array(std::size_t) { return enter(Kind::array); }
  bool end_object() { return leave(); }
  bool end_array() { return leave(); }
  bool key(std::string& text) {
    path_[depth_ - 1] = text;
    return true;
  }
  bool parse_error(std::size_t position, const std::string&, const std::exception&) { refuse_syntax(what_, position); }

 private:
  bool give(const JsonValue& value) {
    visit_({path_.data(), depth_}, value);
    return true;
  }
  bool enter(Kind kind) {
    if (depth_ == deepest_json) fail(Code::bad_format, what_, " is nested more than ", deepest_json, " deep");
    give({kind});
    path_[depth_++].clear();
    return true;
  }
  bool leave() {
    --depth_;
    return true;
  }

  const char* what_;
  const std::function<void(JsonPath, const JsonValue&)>& visit_;
  std::array<std::string, deepest_json> path_;
  Size depth_ = 0;
};

}  // namespace

bool JsonString::spells(std::string_view plain) const {
  constexpr Size longest_escape = 6;
  if (written.size() <= plain.size() || written.size() > longest_escape * plain.size() ||
      written.find("\\u") == std::string_view::npos)
    return written == plain;
  return nlohmann::json::parse(text("\"", written, "\""), nullptr, false) == plain;
}

void skim_json(std::string_view json, const char* what, const std::function<void(const JsonString&)>& visit) {
  json = without_padding(json);
  std::optional<JsonString> last;  // what follows it says whether it is a key
  Size depth = 0;
  for (Size at = 0; at < json.size() || last;) {
    const Size begin = at;
    for (; at < json.size() && json[at] != '"'; ++at) {
      const char byte = json[at];
      if (byte == ':' && last) last->is_key = true;
      if (byte == '{' || byte == '[') ++depth;
      if (byte == '}' || byte == ']') --depth;
      format_limits::bytes_between_strings.check(what, at + 1 - begin);
    }
    if (last && last->is_key) format_limits::name_bytes.check(what, last->written.size());
    if (last) visit(*last);
    last.reset();
    if (at >= json.size()) return;
    const Size first = ++at;
    while (at < json.size() && json[at] != '"') at += json[at] == '\\' ? 2U : 1U;
    last = {json.substr(first, at++ - first), depth};
  }
}

void walk_json(std::string_view json, const char* what, const std::function<void(JsonPath, const JsonValue&)>& visit) {
  // nlohmann would take a zero byte for the end, and ignore the rest.
  if (const Size zero = json.find('\0'); zero != std::string_view::npos) refuse_syntax(what, zero + 1);
  json = without_padding(json);
  Walker walker(what, visit);
  nlohmann::json::sax_parse(json.begin(), json.end(), &walker);
}

}  // namespace mfy
